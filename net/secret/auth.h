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
};

void auth_key_init(struct auth_key *key, const void *token, size_t size);

/* Makes a key that only those have who know both the old one and the text. */
void auth_key_mix(struct auth_key *key, const char *text);

void auth_sign(const struct auth_key *key, const void *message, size_t size,
	       uint8_t proof[AUTH_PROOF_SIZE]);

/* Takes the same time wherever the proof is wrong. */
bool auth_verify(const struct auth_key *key, const void *message, size_t size,
		 const uint8_t proof[AUTH_PROOF_SIZE]);

/* Unpredictable bytes from the kernel. Returns 0 or an errno. */
int auth_random(void *bytes, size_t size);

#endif
