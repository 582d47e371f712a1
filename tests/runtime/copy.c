/* The bulk copies and the streamed sum, at every alignment and on both sides of a whole line. */
#include "runtime/base/span.h"

#include <criterion/criterion.h>

TestSuite(copy, .timeout = 60);

enum {
	ROOM = 3 * STREAM_PIECE_BYTES + 256,
	GUARD = 0xee
};

static const size_t sizes[] = {
	0, 1, 63, 64, 127, 128, 129, 191, 192, 1000, 3 * STREAM_PIECE_BYTES + 1};
static _Alignas(64) unsigned char from[ROOM], to[ROOM];

/* `write` is to set each byte to `factor` times its source. */
static void check_writes_exactly(copy_fn *write, unsigned factor)
{
	for (size_t i = 0; i < ROOM; i++)
		from[i] = (unsigned char)(i % 101);
	for (size_t s = 0; s < sizeof(sizes) / sizeof(*sizes); s++) {
		for (size_t start = 0; start <= 64; start++) {
			size_t wrong = 0, skew = start * 7 % 64;

			memset(to, GUARD, ROOM);
			write(to + start, from + skew, sizes[s]);
			copy_fence();
			for (size_t i = 0; i < ROOM; i++)
				wrong += to[i] != (i - start < sizes[s]
							   ? factor * from[i - start + skew]
							   : GUARD);
			cr_assert_eq(wrong, 0, "%zu bytes at %zu", sizes[s], start);
		}
	}
}

Test(copy, a_bulk_copy_writes_its_range_and_no_more)
{
	check_writes_exactly(copy_bulk, 1);
}

Test(copy, a_streamed_copy_writes_its_range_and_no_more)
{
	check_writes_exactly(copy_streaming, 1);
}

static void add(void *out, const void *left, const void *right, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		((char *)out)[i] = (char)(((const char *)left)[i] + ((const char *)right)[i]);
}

static void stream_doubled(void *out, const void *in, size_t bytes)
{
	span_combine_streaming(add, span_of(out, bytes), span_of(in, bytes), span_of(in, bytes));
}

Test(copy, a_streamed_sum_writes_its_range_and_no_more)
{
	check_writes_exactly(stream_doubled, 2);
}
