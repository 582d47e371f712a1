/* HMAC (RFC 2104) over libcrypto's SHA-256.
 *
 * OpenSSL 3's own HMAC() sets up its providers on first use, which measured 2 to 4 ms in every
 * process, allocates, and can fail. The older digest calls take 20 us and do neither. */
#include "net/secret/auth.h"

#define OPENSSL_API_COMPAT 10101

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/random.h>

enum {
	INNER_PAD = 0x36,
	OUTER_PAD = 0x5c
};

void auth_key_init(struct auth_key *key, const void *token, size_t size)
{
	SHA256_CTX hash;

	*key = (struct auth_key){0};
	if (size <= sizeof(key->block)) {
		memcpy(key->block, token, size);
		return;
	}
	SHA256_Init(&hash);
	SHA256_Update(&hash, token, size);
	SHA256_Final(key->block, &hash);
}

static void hash_padded(const struct auth_key *key, uint8_t pad, const void *message, size_t size,
			uint8_t digest[AUTH_PROOF_SIZE])
{
	uint8_t block[AUTH_BLOCK_SIZE];
	SHA256_CTX hash;

	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = key->block[i] ^ pad;
	SHA256_Init(&hash);
	SHA256_Update(&hash, block, sizeof(block));
	SHA256_Update(&hash, message, size);
	SHA256_Final(digest, &hash);
}

void auth_sign(const struct auth_key *key, const void *message, size_t size,
	       uint8_t proof[AUTH_PROOF_SIZE])
{
	uint8_t inner[AUTH_PROOF_SIZE];

	hash_padded(key, INNER_PAD, message, size, inner);
	hash_padded(key, OUTER_PAD, inner, sizeof(inner), proof);
}

void auth_key_mix(struct auth_key *key, const char *text)
{
	uint8_t mixed[AUTH_PROOF_SIZE];

	auth_sign(key, text, strlen(text), mixed);
	auth_key_init(key, mixed, sizeof(mixed));
}

bool auth_verify(const struct auth_key *key, const void *message, size_t size,
		 const uint8_t proof[AUTH_PROOF_SIZE])
{
	uint8_t expected[AUTH_PROOF_SIZE];

	auth_sign(key, message, size, expected);
	return CRYPTO_memcmp(expected, proof, sizeof(expected)) == 0;
}

int auth_random(void *bytes, size_t size)
{
	for (size_t filled = 0; filled < size;) {
		ssize_t got = getrandom((char *)bytes + filled, size - filled, 0);

		if (got < 0 && errno != EINTR)
			return errno;
		if (got > 0)
			filled += (size_t)got;
	}
	return 0;
}
