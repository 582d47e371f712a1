/* HMAC-SHA256 from libcrypto, and random bytes from the kernel. */
#include "net/secret/auth.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/random.h>

/* OpenSSL would otherwise free its state during exit, while the progress thread may still use it.
 */
static bool start_openssl(void)
{
	return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* HMAC itself pads a short key with zeros and hashes a long one, so the proofs are the same. */
void auth_key_init(struct auth_key *key, const void *token, size_t size)
{
	*key = (struct auth_key){0};
	if (size <= sizeof(key->block))
		memcpy(key->block, token, size);
	else
		key->invalid = !start_openssl() || !SHA256(token, size, key->block);
}

bool auth_sign(const struct auth_key *key, const void *message, size_t size,
	       uint8_t proof[AUTH_PROOF_SIZE])
{
	return !key->invalid && start_openssl() &&
	       HMAC(EVP_sha256(), key->block, sizeof(key->block), message, size, proof, NULL);
}

struct auth_key auth_derive(const struct auth_key *key, const void *message, size_t size)
{
	struct auth_key derived = {0};

	derived.invalid = !auth_sign(key, message, size, derived.block);
	return derived;
}

int auth_check(const struct auth_key *key, const void *message, size_t size,
	       const uint8_t proof[AUTH_PROOF_SIZE])
{
	uint8_t expected[AUTH_PROOF_SIZE];

	if (!auth_sign(key, message, size, expected))
		return ENOMEM;
	return CRYPTO_memcmp(expected, proof, sizeof(expected)) ? EBADMSG : 0;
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
