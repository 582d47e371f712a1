/* An average is right where its sum overflows, and beside such values the smallest keep their bits.
 */
#include "runtime/base/list.h"
#include "tests/coll/kernels_reference.h"
#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

TestSuite(average, .timeout = 300);

enum {
	LOCALS = 3,
	SPACING = 50021 /* elements, so that some chunks have a large value and some have none */
};

/* Each of these is exactly the average of up to 16 like it. */
static const struct sample {
	tutti_type type;
	uint64_t large, negative;
} samples[] = {
	{TUTTI_F16, 0x7a00, 0xf900},
	{TUTTI_BF16, 0x7f40, 0xff20},
	{TUTTI_F32, 0x7f612300, 0xff012300},
	{TUTTI_F64, 0x7fe1234567890000, 0xffef000000000000},
	{TUTTI_I8, INT8_MAX, 0x80},
	{TUTTI_U8, UINT8_MAX, 0x80},
	{TUTTI_I16, INT16_MAX, 0x8000},
	{TUTTI_U16, UINT16_MAX, 0x8000},
	{TUTTI_I32, INT32_MAX, 0x80000000},
	{TUTTI_U32, UINT32_MAX, 0x80000000},
	{TUTTI_I64, INT64_MAX, 0x8000000000000000},
	{TUTTI_U64, UINT64_MAX, 0x8000000000000000},
};

/* Most elements are the smallest positive values of the type. */
static void fill(const struct sample *sample, char *data, size_t count)
{
	size_t size = reference_size(sample->type);

	for (size_t i = 0; i < count; i++) {
		uint64_t bits = i % SPACING == 1   ? sample->large
				: i % SPACING == 2 ? sample->negative
						   : 1 + i % 3;

		memcpy(data + i * size, &bits, size);
	}
}

static tutti_future *post(tutti_group *world, tutti_kind kind, const void *in, void *out,
			  size_t count, tutti_type type, const tutti_options *options)
{
	if (kind == TUTTI_KIND_REDUCE)
		return tutti_reduce(world, in, out, count, type, TUTTI_AVG, 1, options);
	return (kind == TUTTI_KIND_ALLREDUCE ? tutti_allreduce
		: kind == TUTTI_KIND_SCAN    ? tutti_scan
		: kind == TUTTI_KIND_EXSCAN
			? tutti_exscan
			: tutti_reduce_scatter)(world, in, out, count, type, TUTTI_AVG, options);
}

static void check_sample(tutti_group *world, const struct sample *sample, size_t count,
			 bool precise)
{
	static const tutti_kind kinds[] = {TUTTI_KIND_ALLREDUCE, TUTTI_KIND_REDUCE, TUTTI_KIND_SCAN,
					   TUTTI_KIND_EXSCAN, TUTTI_KIND_REDUCE_SCATTER};
	size_t bytes = count * reference_size(sample->type);
	char *in = malloc(bytes * (size_t)job_size()), *out = malloc(bytes * LOCALS);

	CHECK(in && out);
	for (int rank = 0; rank < job_size(); rank++)
		fill(sample, in + (size_t)rank * bytes, count);
	for (size_t k = 0; k < LENGTH(kinds); k++) {
		bool idle = kinds[k] == TUTTI_KIND_REDUCE
				    ? this_rank() != 1
				    : kinds[k] == TUTTI_KIND_EXSCAN && this_rank() == 0;
		const char *name = NULL;

		for (size_t next = 0; next == 0 || name;
		     name = tutti_algorithm_name(kinds[k], next++)) {
			memset(out, 0, bytes);
			CHECK_AWAIT(post(world, kinds[k], in, out, count, sample->type,
					 TUTTI_OPTIONS(.algorithm = name, .precise = precise)));
			CHECK_THAT(idle || memcmp(in, out, bytes) == 0,
				   "%s by %s of %zu %s is wrong", tutti_kind_name(kinds[k]),
				   name ? name : "default", count, tutti_type_name(sample->type));
			if (count > SPACING)
				break;
		}
	}

	void *locals[LOCALS] = {memcpy(out, in, bytes), memcpy(out + bytes, in, bytes),
				memcpy(out + 2 * bytes, in, bytes)};
	CHECK_AWAIT(tutti_allreduce_multi(world, locals, LOCALS, count, sample->type, TUTTI_AVG,
					  TUTTI_OPTIONS(.precise = precise)));
	CHECK(memcmp(in, locals[LOCALS - 1], bytes) == 0);
	free(in);
	free(out);
}

static void averages_equal_values(tutti_group *world)
{
	static const size_t counts[] = {5, 9001, 2 * SPACING + 7};

	for (size_t s = 0; s < LENGTH(samples); s++)
		for (size_t n = 0; n < LENGTH(counts); n++)
			for (int precise = 0; precise <= (samples[s].type <= TUTTI_BF16); precise++)
				check_sample(world, &samples[s], counts[n], precise);
}

Test(average, of_the_largest_and_the_smallest_values_in_every_collective)
{
	RUN(2, averages_equal_values);
	RUN(3, averages_equal_values, .modes = MODE_TCP);
	RUN(5, averages_equal_values);
}

static void mixes_signs_and_infinities(tutti_group *world)
{
	enum {
		COUNT = 100000
	};
	/* In F16, by rank: the largest values, then twice +-40960, and then an infinity beside
	 * those. */
	static const uint16_t inputs[4][4] = {{0x7bff, 0x7900, 0x7900, 0x7900},
					      {0x7bff, 0x7900, 0x7900, 0x7900},
					      {0x7bff, 0xf900, 0xfc00, 0x7e00},
					      {0x7bff, 0xf900, 0, 0}};
	static const uint16_t wanted[] = {0x7bff, 0, 0xfc00, 0x7e00};
	static uint16_t data[COUNT], plain[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		data[i] = plain[i] = (uint16_t)((i * 7919 + (size_t)this_rank() * 104729) % 0x4000);
	memcpy(data + COUNT - 4, inputs[this_rank()], sizeof(wanted));
	data[COUNT - 5] = this_rank() < 2 ? 0x7900 : 0; /* only some ranks see that it overflows */
	CHECK_AWAIT(tutti_allreduce(world, data, data, COUNT, TUTTI_F16, TUTTI_AVG, NULL));
	CHECK(memcmp(data + COUNT - 4, wanted, sizeof(wanted)) == 0);
	CHECK_EQ(data[COUNT - 5], 0x7500);
	CHECK_AWAIT(tutti_allreduce(world, plain, plain, COUNT, TUTTI_F16, TUTTI_AVG, NULL));
	CHECK(memcmp(data, plain, (COUNT - 5) * sizeof(*data)) == 0);

	memset(data, 0, sizeof(data));
	data[7] = this_rank() % 2 ? 0x7900 : 0;
	CHECK_AWAIT(tutti_allreduce(world, data, data, COUNT, TUTTI_F16, TUTTI_AVG, NULL));
	CHECK_EQ(data[7], 0x7500);
}

Test(average, a_large_value_changes_no_other_element)
{
	RUN(4, mixes_signs_and_infinities, .modes = BOTH_TRANSPORTS);
}
