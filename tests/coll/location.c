/* MINLOC and MAXLOC. */
#include "coll/kernels/kernels.h"
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(location, .timeout = 300);

static const double values[] = {-INFINITY, -2, -0x1p-149, -0.0, 0,
				0x1p-149,  3,  INFINITY,  NAN,  -NAN};

static bool wins(tutti_op op, tutti_f64_i64 a, tutti_f64_i64 b)
{
	if (!isnan(a.value) != !isnan(b.value))
		return isnan(a.value);
	if (isnan(a.value) || a.value == b.value)
		return a.index < b.index;
	return (a.value < b.value) == (op == TUTTI_MINLOC);
}

static void put(tutti_type type, void *array, size_t at, tutti_f64_i64 pair)
{
	tutti_f32_i32 narrow = {(float)pair.value, (int32_t)pair.index};
	size_t size = tutti_type_size(type);

	memcpy((char *)array + at * size, type == TUTTI_F32_I32 ? (void *)&narrow : &pair, size);
}

static void check_kernel(tutti_type type, tutti_op op, tutti_f64_i64 a, tutti_f64_i64 b)
{
	char left[16], right[16], one_way[16], other_way[16];
	size_t size = tutti_type_size(type);

	put(type, left, 0, a);
	put(type, right, 0, b);
	kernel_find(type, op)(one_way, left, right, size);
	kernel_find(type, op)(other_way, right, left, size);
	cr_assert(!memcmp(one_way, other_way, size), "the order of %g and %g matters", a.value,
		  b.value);
	cr_assert((!wins(op, b, a) && !memcmp(one_way, left, size)) ||
			  (!wins(op, a, b) && !memcmp(one_way, right, size)),
		  "%s of %g and %g is wrong", tutti_op_name(op), a.value, b.value);
}

Test(location, the_best_value_wins_and_then_the_lowest_index)
{
	for (tutti_type type = TUTTI_F32_I32; type <= TUTTI_F64_I64; type++)
		for (tutti_op op = TUTTI_MINLOC; op <= TUTTI_MAXLOC; op++)
			for (size_t i = 0; i < LENGTH(values) * LENGTH(values); i++)
				for (int index = -1; index <= 1; index++)
					check_kernel(
						type, op,
						(tutti_f64_i64){values[i % LENGTH(values)], 0},
						(tutti_f64_i64){values[i / LENGTH(values)], index});
}

static tutti_f64_i64 pair_of(int rank, size_t at)
{
	size_t random = (at * 31 + (size_t)rank * 7) * 0x9e3779b97f4a7c15 >> 40;

	return (tutti_f64_i64){values[random % LENGTH(values)],
			       (int64_t)(random / 16 % 4 * 8) + rank};
}

/* The buffers are aligned only like the pair's fields. */
static void reduce_by(tutti_group *world, tutti_type type, tutti_op op, size_t count,
		      const char *algorithm)
{
	size_t size = tutti_type_size(type);
	char *memory = malloc((2 * count + 1) * size), *data = memory + size / 2;
	char *wanted = data + count * size;

	for (size_t at = 0; at < count; at++) {
		tutti_f64_i64 best = pair_of(0, at);

		for (int rank = 1; rank < job_size(); rank++)
			if (wins(op, pair_of(rank, at), best))
				best = pair_of(rank, at);
		put(type, wanted, at, best);
		put(type, data, at, pair_of(this_rank(), at));
	}
	CHECK_AWAIT(tutti_allreduce(world, data, data, count, type, op,
				    TUTTI_OPTIONS(.algorithm = algorithm)));
	CHECK_THAT(!memcmp(data, wanted, count * size), "%s of %zu %s by %s", tutti_op_name(op),
		   count, tutti_type_name(type), algorithm ? algorithm : "default");
	free(memory);
}

static void reduce_by_every_algorithm(tutti_group *world)
{
	const char *algorithm;
	size_t index = 0;

	do {
		algorithm = tutti_algorithm_name(TUTTI_KIND_ALLREDUCE, index++);
		if (algorithm && !strcmp(algorithm, "hierarchy"))
			continue;
		reduce_by(world, TUTTI_F32_I32, TUTTI_MAXLOC, 5, algorithm);
		reduce_by(world, TUTTI_F64_I64, TUTTI_MAXLOC, 5, algorithm);
		reduce_by(world, TUTTI_F32_I32, TUTTI_MINLOC, 40001, algorithm);
		reduce_by(world, TUTTI_F64_I64, TUTTI_MINLOC, 40001, algorithm);
	} while (algorithm);
}

Test(location, every_algorithm_gives_the_same_pairs)
{
	RUN(3, reduce_by_every_algorithm, .modes = BOTH_TRANSPORTS);
}

static void move_and_refuse(tutti_group *world)
{
	tutti_f64_i64 mine = {-this_rank(), INT64_MAX - this_rank()}, all[2], out;

	CHECK_AWAIT(tutti_allgather(world, &mine, all, 1, TUTTI_F64_I64, NULL));
	CHECK(all[1].value == -1 && all[1].index == INT64_MAX - 1);
	CHECK_AWAIT(tutti_scan(world, &mine, &out, 1, TUTTI_F64_I64, TUTTI_MINLOC, NULL));
	CHECK_EQ(out.index, mine.index);
	CHECK_FAILS(tutti_allreduce(world, all, all, 1, TUTTI_F64, TUTTI_MAXLOC, NULL),
		    TUTTI_INVALID,
		    "op is maxloc, which needs the type f32_i32 or f64_i64, not f64");
	CHECK_FAILS(tutti_allreduce(world, all, all, 1, TUTTI_F64_I64, TUTTI_MAX, NULL),
		    TUTTI_INVALID, "op is max, which type f64_i64 does not have");
	CHECK_FAILS(tutti_broadcast(world, (char *)all + 4, 1, TUTTI_F64_I64, 0, NULL),
		    TUTTI_INVALID, "not aligned");
	CHECK_FAILS(tutti_allreduce(world, all, all, 1, TUTTI_F64_I64,
				    this_rank() ? TUTTI_MINLOC : TUTTI_MAXLOC, NULL),
		    TUTTI_MISMATCH, "type f64_i64, op minloc");
}

Test(location, pairs_move_like_other_types_and_have_only_these_reductions)
{
	RUN(2, move_and_refuse);
}
