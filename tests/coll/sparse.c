/* Sparse allreduce against a dense sum, and its refusals. */
#include "tests/coll/kernels_reference.h"
#include "tests/coll/model/model.h"
#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

TestSuite(sparse, .timeout = 900);

static const struct layout {
	size_t sparse_dims, dense_dims;
	size_t shape[2 * TUTTI_DIMS_MAX];
	size_t most; /* entries on a rank */
} layouts[] = {
	{1, 0, {10}, 6},
	{1, 0, {1}, 3},
	{2, 1, {5, 7, 3}, 9},
	{4, 4, {3, 2, 4, 3, 2, 3, 1, 2}, 30},
	{8, 8, {2, 1, 2, 2, 3, 1, 2, 2, 1, 2, 1, 1, 2, 1, 1, 3}, 20},
	{2, 0, {4, 4}, 0},
	{1, 1, {6, 0}, 4},
	{2, 1, {300, 40, 16}, 3000},
};

static size_t product(const size_t *shape, size_t dims)
{
	size_t total = 1;

	for (size_t d = 0; d < dims; d++)
		total *= shape[d];
	return total;
}

struct tensor {
	tutti_sparse sparse;
	size_t block;  /* bytes of one entry's values */
	size_t *cells; /* each entry's row-major place */
	int64_t *indices;
	char *values;
};

/* Floats are 1 or -1, so that any order of a few hundred sums is exact. */
static uint64_t value_of(tutti_type type, uint64_t random)
{
	static const uint64_t ones[] = {0x3c00, 0x3f80, 0x3f800000, UINT64_C(0x3ff) << 52};

	if (type <= TUTTI_F64)
		return ones[type] | (random % 2) << (8 * reference_size(type) - 1);
	return type == TUTTI_BOOL ? random % 4 == 0 : random;
}

/* Unsorted and with repeats. A third of the ranks have no entries. */
static struct tensor tensor_of(const struct layout *layout, tutti_type type, int rank)
{
	uint64_t random = mix(mix(layout - layouts, type), rank);
	size_t entries = draw(&random, 3) ? draw(&random, layout->most + 1) : 0;
	size_t width = reference_size(type), dims = layout->sparse_dims;
	struct tensor made = {.block = width * product(layout->shape + dims, layout->dense_dims)};

	made.cells = calloc(entries + 1, sizeof(size_t));
	made.indices = calloc(entries * dims + 1, sizeof(int64_t));
	made.values = malloc(entries * made.block + 1);
	CHECK(made.cells && made.indices && made.values);
	for (size_t e = 0; e < entries; e++)
		for (size_t d = 0; d < dims; d++) {
			size_t index = draw(&random, layout->shape[d]);

			made.indices[d * entries + e] = (int64_t)index;
			made.cells[e] = made.cells[e] * layout->shape[d] + index;
		}
	for (size_t at = 0; at < entries * made.block; at += width)
		memcpy(made.values + at, &(uint64_t){value_of(type, draw(&random, SIZE_MAX))},
		       width);
	made.sparse = (tutti_sparse){dims,
				     layout->dense_dims,
				     layout->shape,
				     entries,
				     entries ? made.indices : NULL,
				     entries ? made.values : NULL};
	return made;
}

static void tensor_free(struct tensor *tensor)
{
	free(tensor->cells);
	free(tensor->indices);
	free(tensor->values);
}

static void add_to_dense(const struct tensor *tensor, tutti_type type, char *dense, bool *filled)
{
	size_t width = reference_size(type);

	for (size_t e = 0; e < tensor->sparse.entries; e++) {
		char *cell = dense + tensor->cells[e] * tensor->block;

		filled[tensor->cells[e]] = true;
		for (size_t at = 0; at < tensor->block; at += width) {
			uint64_t sum = 0, value = 0;

			memcpy(&sum, cell + at, width);
			memcpy(&value, tensor->values + e * tensor->block + at, width);
			sum = reference_reduce(type, TUTTI_SUM, sum, value);
			memcpy(cell + at, &sum, width);
		}
	}
}

/* The result must list the filled cells, in order and once each. */
static void compare(const tutti_sparse *got, const struct layout *layout, size_t block,
		    const char *dense, const bool *filled)
{
	size_t dims = layout->sparse_dims, e = 0;

	CHECK(got && got->sparse_dims == dims && got->dense_dims == layout->dense_dims);
	CHECK(!memcmp(got->shape, layout->shape, (dims + got->dense_dims) * sizeof(size_t)));
	for (size_t cell = 0; cell < product(layout->shape, dims); cell++) {
		if (!filled[cell])
			continue;
		CHECK(e < got->entries);
		for (size_t d = dims, rest = cell; d-- > 0; rest /= layout->shape[d])
			CHECK_EQ(got->indices[d * got->entries + e], rest % layout->shape[d]);
		CHECK(block == 0 ||
		      !memcmp((const char *)got->values + e * block, dense + cell * block, block));
		e++;
	}
	CHECK_EQ(got->entries, e);
}

static void sum_once(tutti_group *world, const struct layout *layout, tutti_type type)
{
	struct tensor own = tensor_of(layout, type, tutti_rank(world));
	tutti_future *future = tutti_allreduce_sparse(world, &own.sparse, type, NULL);
	size_t cells = product(layout->shape, layout->sparse_dims);
	char *dense = calloc(cells, own.block + 1);
	bool *filled = calloc(cells, sizeof(bool));

	CHECK(dense && filled);
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	for (int rank = 0; rank < tutti_size(world); rank++) {
		struct tensor fresh = tensor_of(layout, type, rank);
		size_t entries = fresh.sparse.entries;

		add_to_dense(&fresh, type, dense, filled);
		if (rank == tutti_rank(world)) {
			CHECK(!memcmp(own.values, fresh.values, entries * own.block));
			CHECK(!memcmp(own.indices, fresh.indices,
				      entries * layout->sparse_dims * sizeof(int64_t)));
		}
		tensor_free(&fresh);
	}
	tensor_free(&own);
	compare(tutti_future_sparse(future), layout, own.block, dense, filled);
	CHECK(!tutti_future_gathered(future));
	tutti_release(future);
	free(dense);
	free(filled);
}

static void sums(tutti_group *world)
{
	for (size_t i = 0; i < LENGTH(layouts); i++)
		for (tutti_type type = 0; type <= TUTTI_BOOL; type++)
			if (layouts[i].most > 100 ? type == TUTTI_I32
						  : full_run() || (i + type + job_size()) % 4 == 0)
				sum_once(world, &layouts[i], type);
}

Test(sparse, equals_the_dense_sum_sorted_and_coalesced)
{
	for (int ranks = 1; ranks <= 16; ranks += ranks < 9 ? 1 : 7)
		RUN(ranks, sums, .modes = BOTH_TRANSPORTS, .seconds = 120);
}

/* No single integer can number the cells of this shape. */
static void vast(tutti_group *world)
{
	const int64_t last = INT64_MAX - 1, rank = tutti_rank(world);
	const size_t shape[] = {INT64_MAX, INT64_MAX};
	const int64_t indices[] = {last, 0, last, last - rank};
	const int64_t sorted[] = {0, 0, last, last - 1, last, last};
	const int32_t values[] = {10, (int32_t)rank + 1};
	tutti_future *future = tutti_allreduce_sparse(
		world, &(tutti_sparse){2, 0, shape, 2, indices, values}, TUTTI_I32, NULL);

	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_sparse(future)->entries, 3);
	CHECK(!memcmp(tutti_future_sparse(future)->indices, sorted, sizeof(sorted)));
	CHECK(!memcmp(tutti_future_sparse(future)->values, (int32_t[]){2, 1, 20}, 12));
	tutti_release(future);
}

Test(sparse, sorts_indices_of_any_size)
{
	RUN(2, vast);
}

/* 2048 + 1 + 1 + 1 + 1 stays 2048 in F16. */
static void rounds_once(tutti_group *world)
{
	const uint16_t values[] = {tutti_rank(world) ? 0x3c00 : 0x6800};
	const tutti_sparse in = {1, 0, (size_t[]){4}, 1, (int64_t[]){2}, values};
	tutti_future *future =
		tutti_allreduce_sparse(world, &in, TUTTI_F16, TUTTI_OPTIONS(.precise = 1));

	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(*(const uint16_t *)tutti_future_sparse(future)->values, 0x6802);
	tutti_release(future);
}

Test(sparse, precise_rounds_once)
{
	RUN(5, rounds_once);
}

static tutti_sparse odd_one;

static void differs(tutti_group *world)
{
	const tutti_sparse usual = {2, 1, (size_t[]){4, 6, 2}, 0, NULL, NULL};
	tutti_future *future = tutti_allreduce_sparse(
		world, tutti_rank(world) == 1 ? &odd_one : &usual, TUTTI_F32, NULL);

	CHECK_STATUS(tutti_wait(future, TUTTI_FOREVER), TUTTI_MISMATCH);
	CHECK_CONTAINS(tutti_future_error(future), "shape");
	CHECK(!tutti_future_sparse(future));
	tutti_release(future);
	meet_driving(world);
}

Test(sparse, differing_shapes_are_a_mismatch)
{
	const tutti_sparse others[] = {
		{2, 1, (size_t[]){6, 4, 2}, 0, NULL, NULL},
		{2, 1, (size_t[]){4, 6, 3}, 0, NULL, NULL},
		{1, 2, (size_t[]){4, 6, 2}, 0, NULL, NULL},
		{2, 2, (size_t[]){4, 6, 2, 1}, 0, NULL, NULL},
	};

	for (size_t i = 0; i < LENGTH(others); i++) {
		odd_one = others[i];
		RUN(3, differs, .modes = BOTH_TRANSPORTS);
	}
}

static void out_of_range(tutti_group *world)
{
	static const int64_t wrong[] = {6, -1, INT64_MIN};
	bool culprit = tutti_rank(world) == 1;

	for (size_t i = 0; i < LENGTH(wrong); i++) {
		const int64_t indices[] = {0, 3, 5, culprit ? wrong[i] : 0};
		const tutti_sparse in = {2, 0, (size_t[]){4, 6}, 2, indices, (float[]){1, 2}};

		CHECK_FAILS(tutti_allreduce_sparse(world, &in, TUTTI_F32, NULL),
			    culprit ? TUTTI_INVALID : TUTTI_ABORTED,
			    culprit ? "indices" : "rank 1");
	}
	sum_once(world, &layouts[2], TUTTI_F32);
}

Test(sparse, an_index_out_of_range_is_invalid_and_the_group_goes_on)
{
	RUN(3, out_of_range, .modes = BOTH_TRANSPORTS);
}
