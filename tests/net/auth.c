/* Proofs are HMAC-SHA256, as OpenSSL computes it. */
#include "net/secret/auth.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <openssl/hmac.h>
#include <string.h>

TestSuite(auth, .timeout = 60);

Test(auth, proofs_equal_openssl_hmac_for_every_size_of_token)
{
	uint8_t token[2 * AUTH_BLOCK_SIZE + 2], message[sizeof(token)];

	for (size_t i = 0; i < sizeof(token); i++) {
		token[i] = (uint8_t)(i * 7 + 1);
		message[i] = (uint8_t)(i * 13);
	}
	for (size_t size = 0; size <= sizeof(token); size++) {
		uint8_t ours[AUTH_PROOF_SIZE], theirs[AUTH_PROOF_SIZE];
		struct auth_key key;

		auth_key_init(&key, token, size);
		auth_sign(&key, message, sizeof(message) - size, ours);
		cr_assert(HMAC(EVP_sha256(), token, (int)size, message, sizeof(message) - size,
			       theirs, NULL));
		cr_assert_arr_eq(ours, theirs, sizeof(ours), "a token of %zu bytes", size);
	}
}

Test(auth, any_change_to_proof_message_or_token_is_refused)
{
	struct auth_key key, empty = {0};
	uint8_t proof[AUTH_PROOF_SIZE];

	auth_key_init(&key, "secret", 6);
	auth_sign(&key, "hello", 5, proof);
	cr_assert_eq(auth_check(&key, "hello", 5, proof), 0);
	cr_assert_eq(auth_check(&key, "hellp", 5, proof), EBADMSG);
	cr_assert_eq(auth_check(&empty, "hello", 5, proof), EBADMSG);
	for (size_t i = 0; i < sizeof(proof); i++) {
		proof[i] ^= 1;
		cr_assert_eq(auth_check(&key, "hello", 5, proof), EBADMSG);
		proof[i] ^= 1;
	}
}

Test(auth, no_proof_is_valid_while_libcrypto_fails)
{
	struct auth_key key = {0};
	uint8_t proof[AUTH_PROOF_SIZE];

	cr_assert(auth_sign(&key, "hello", 5, proof));
	cr_assert(EVP_set_default_properties(NULL, "provider=missing"));
	cr_assert_eq(auth_check(&key, "hello", 5, proof), ENOMEM);

	struct auth_key derived = auth_derive(&key, "job", 3);
	cr_assert(EVP_set_default_properties(NULL, ""));
	cr_assert_eq(auth_check(&key, "hello", 5, proof), 0);
	cr_assert_eq(auth_check(&derived, "hello", 5, proof), ENOMEM);
	cr_assert_not(auth_sign(&derived, "hello", 5, proof));
}

Test(auth, random_bytes_fill_the_buffer_and_differ)
{
	uint8_t first[1024] = {0}, second[sizeof(first)] = {0};

	cr_assert_eq(auth_random(first, sizeof(first)), 0);
	cr_assert_eq(auth_random(second, sizeof(second)), 0);
	for (size_t at = 0; at < sizeof(first); at += 16)
		cr_assert_arr_neq(first + at, second + at, 16);
}
