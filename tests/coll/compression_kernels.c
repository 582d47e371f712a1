/* The compression kernels of every instruction set give the same bytes. */
#include "coll/kernels/kernels.h"
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(compression_kernels, .timeout = 60);

enum {
	BLOCKS = 512,
	COUNT = BLOCKS * CODEC_BLOCK,
};

struct outcome {
	char wire[BLOCKS * CODEC_BF16_BYTES];
	float errors[COUNT], decoded[COUNT], added[COUNT];
};

static float values[COUNT];

/* Half of the blocks have any bits at all, and the others have values of one magnitude. */
static void draw_values(void)
{
	unsigned seed = 7;

	for (size_t i = 0; i < COUNT; i++) {
		uint32_t bits = (uint32_t)rand_r(&seed) << 16 ^ (uint32_t)rand_r(&seed);
		uint32_t block = (uint32_t)(i / CODEC_BLOCK);

		if (block % 2)
			bits = (bits & 0x807fffff) | block / 2 << 23;
		if (i % 1001 == 0)
			bits = (bits & 0x80000000) | 0x7f800000;
		memcpy(&values[i], &bits, sizeof(bits));
	}
}

static void run(const struct codec_kernels *kernels, struct outcome *outcome)
{
	memset(outcome, 0, sizeof(*outcome));
	kernels->encode(outcome->wire, (char *)values, (char *)outcome->errors, BLOCKS);
	kernels->decode((char *)outcome->decoded, outcome->wire, NULL, BLOCKS);
	kernels->decode((char *)outcome->added, outcome->wire, (char *)outcome->errors, BLOCKS);
}

Test(compression_kernels, a_value_is_its_code_plus_its_error_on_every_instruction_set)
{
	static struct outcome portable, outcome;
	const struct kernel_set *set;

	draw_values();
	for (int int8 = 0; int8 < 2; int8++) {
		run(int8 ? &kernels_portable.int8 : &kernels_portable.bf16, &portable);
		for (size_t i = 0; i < COUNT; i++)
			if (isnan(values[i]) ? !isnan(portable.added[i])
					     : portable.added[i] != values[i])
				cr_assert_fail("%a has become %a", values[i], portable.added[i]);
		for (size_t index = 0; (set = kernel_set_at(index)); index++) {
			run(int8 ? &set->int8 : &set->bf16, &outcome);
			cr_assert_arr_eq(&outcome, &portable, sizeof(outcome), "%s", set->name);
		}
	}
}
