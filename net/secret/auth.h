/* Proofs that a process knows a key, which itself never travels: HMAC-SHA256.
 *
 * A signed message should start with a label for its protocol and direction, and hold a fresh nonce
 * from the verifier, so that a proof is good for nothing else. */
#ifndef NET_SECRET_AUTH_H
#define NET_SECRET_AUTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	AUTH_PROOF_SIZE = 32,
	AUTH_BLOCK_SIZE = 64
};

struct auth_key {
	uint8_t block[AUTH_BLOCK_SIZE];
	bool invalid; /* libcrypto failed while making it, so every use of it fails */
};

void auth_key_init(struct auth_key *key, const void *token, size_t size);

/* Returns false if libcrypto fails, which allocates on every call. `proof` is then undefined. */
bool auth_sign(const struct auth_key *key, const void *message, size_t size,
	       uint8_t proof[AUTH_PROOF_SIZE]);

/* Makes a key that only those have who know both `key` and the message. */
struct auth_key auth_derive(const struct auth_key *key, const void *message, size_t size);

/* Returns 0 for a valid proof, EBADMSG for a wrong one, or ENOMEM if libcrypto fails. It takes the
 * same time wherever the proof is wrong. */
int auth_check(const struct auth_key *key, const void *message, size_t size,
	       const uint8_t proof[AUTH_PROOF_SIZE]);

/* Unpredictable bytes from the kernel. Returns 0 or an errno. */
int auth_random(void *bytes, size_t size);

#endif
