/* Requests have the bytes that PyTorch's TCPStore expects, and the parser trusts none of them. */
#include "net/store/store_wire.h"
#include "runtime/base/list.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(store_wire, .timeout = 60);

/* The bytes below are those of a little-endian host. */
#define U64(byte) byte "\0\0\0\0\0\0\0"
#define BYTES(text) \
	{ \
		text, sizeof(text) - 1 \
	}

static const struct {
	struct store_request request;
	struct store_bytes wire;
} samples[] = {
	{{.verb = STORE_VALIDATE}, BYTES("\0\xce\xf7\x85\x3c")},
	{{STORE_SET, BYTES("k"), .value = BYTES("vv")}, BYTES("\1" U64("\1") "k" U64("\2") "vv")},
	{{STORE_COMPARE_SET, BYTES("k"), .value = BYTES("v")},
	 BYTES("\2" U64("\1") "k" U64("\0") U64("\1") "v")},
	{{STORE_GET, .key = BYTES("k")}, BYTES("\3" U64("\1") "k")},
	{{STORE_ADD, BYTES("k"), .number = 5}, BYTES("\4" U64("\1") "k" U64("\5"))},
	{{STORE_WAIT, .key = BYTES("k")}, BYTES("\6" U64("\1") U64("\1") "k")},
	{{STORE_APPEND, BYTES("k"), .value = BYTES("v")},
	 BYTES("\x09" U64("\1") "k" U64("\1") "v")},
	{{.verb = STORE_CANCEL_WAIT}, BYTES("\x0c")},
};

static void assert_encodes_as(const struct store_request *request, const void *wire, size_t size)
{
	struct store_buffer buffer = {0};

	cr_assert(store_encode(&buffer, request));
	cr_assert(buffer.size == size && memcmp(buffer.data, wire, size) == 0, "verb %d",
		  request->verb);
	store_buffer_free(&buffer);
}

Test(store_wire, requests_are_encoded_and_parsed_only_once_complete)
{
	for (size_t i = 0; i < LENGTH(samples); i++) {
		struct store_bytes wire = samples[i].wire;
		struct store_request parsed;

		assert_encodes_as(&samples[i].request, wire.data, wire.size);
		for (size_t size = 0; size < wire.size; size++)
			cr_assert_eq(store_parse(wire.data, size, &parsed), 0);
		cr_assert_eq(store_parse(wire.data, wire.size + 1, &parsed), (ssize_t)wire.size);
		assert_encodes_as(&parsed, wire.data, wire.size);
	}
}

Test(store_wire, a_bad_request_is_refused_before_its_body_has_come)
{
	static const struct store_bytes cases[] = {
		BYTES("\x63"),
		BYTES("\0\xce\xf7\x85\x3d"),
		BYTES("\3\xff\xff\xff\xff\xff\xff\xff\xff"),
		BYTES("\3\x01\x20\0\0\0\0\0\0"),
		BYTES("\1" U64("\1") "k\x01\x80\0\0\0\0\0\0"),
		BYTES("\6" U64("\2")),
	};
	struct store_request parsed;

	for (size_t i = 0; i < LENGTH(cases); i++)
		cr_assert_eq(store_parse(cases[i].data, cases[i].size, &parsed), -1, "case %zu", i);
}

/* Each copy has an allocation of its own, so AddressSanitizer sees a read past its end. */
Test(store_wire, whatever_parses_after_a_changed_byte_encodes_to_the_same_bytes)
{
	for (size_t i = 0; i < LENGTH(samples); i++) {
		size_t size = samples[i].wire.size;
		uint8_t *copy = malloc(size);

		for (size_t change = 0; change < size * 256; change++) {
			struct store_request parsed;

			memcpy(copy, samples[i].wire.data, size);
			copy[change / 256] = (uint8_t)change;

			ssize_t used = store_parse(copy, size, &parsed);
			if (used > 0)
				assert_encodes_as(&parsed, copy, (size_t)used);
		}
		free(copy);
	}
}
