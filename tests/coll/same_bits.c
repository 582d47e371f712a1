/* A result has the same bits on every rank and in every run, whatever the order of arrival, the
 * length of the buffer and the ranks' places on their host. */
#include "runtime/base/list.h"
#include "tests/net/cluster.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(same_bits, .timeout = 300);

static const size_t counts[] = {16, 3001, 100003};

/* Magnitudes far apart, so that nearly every order of a sum rounds differently. */
static float scattered(int rank, size_t index)
{
	unsigned seed = (unsigned)index * JOB_RANKS + (unsigned)rank;
	float mantissa = (float)(rand_r(&seed) % 2000001 - 1000000) / 3;

	return ldexpf(mantissa, rand_r(&seed) % 8);
}

/* Values that compare equal or not at all, so that even the order of two operands shows. */
static float ambiguous(int rank, size_t index)
{
	uint32_t nan = 0x7fc00001U + (uint32_t)rank, zero = (uint32_t)(rank % 2) << 31;
	float value;

	memcpy(&value, index % 2 ? &nan : &zero, sizeof(value));
	return value;
}

static const struct {
	float (*value)(int rank, size_t index);
	tutti_op op;
} cases[] = {
	{scattered, TUTTI_SUM}, {scattered, TUTTI_AVG}, {ambiguous, TUTTI_SUM},
	{ambiguous, TUTTI_MIN}, {ambiguous, TUTTI_MAX},
};

/* The first digest of each result that any rank of any run has seen, by mode; 0 before that. */
static struct {
	_Atomic uint64_t of[EVERY_MODE + 1][LENGTH(cases)][LENGTH(counts)];
} * digests;

static bool post_backwards;

static uint64_t digest_of(const float *data, size_t count)
{
	uint64_t digest = 1;

	for (size_t i = 0; i < count; i++) {
		uint32_t bits;

		memcpy(&bits, &data[i], sizeof(bits));
		digest = digest * 1099511628211U + bits;
	}
	return digest;
}

static void reduce_in_turn(tutti_group *world, size_t c, size_t n)
{
	int gate = (int)(c * LENGTH(counts) + n);
	int turn = post_backwards ? job_size() - 1 - this_rank() : this_rank();
	float *data = malloc(counts[n] * sizeof(*data));
	uint64_t first = 0;

	CHECK(data);
	for (size_t i = 0; i < counts[n]; i++)
		data[i] = cases[c].value(this_rank(), i);
	gate_wait_driving(world, gate, turn);

	tutti_future *future =
		tutti_allreduce(world, data, data, counts[n], TUTTI_F32, cases[c].op, NULL);
	tutti_test(future);
	gate_open(gate);
	CHECK_AWAIT(future);

	uint64_t mine = digest_of(data, counts[n]);
	if (!atomic_compare_exchange_strong(&digests->of[job_mode()][c][n], &first, mine))
		CHECK_THAT(first == mine,
			   "case %zu, %s of %zu elements, has other bits than before", c,
			   tutti_op_name(cases[c].op), counts[n]);
	free(data);
}

static void reduce_everything(tutti_group *world)
{
	for (size_t c = 0; c < LENGTH(cases); c++)
		for (size_t n = 0; n < LENGTH(counts); n++)
			reduce_in_turn(world, c, n);
}

static void run_in_both_orders(int ranks, unsigned modes)
{
	bool order_shows = false;

	for (size_t i = 0; i < counts[0]; i++) {
		float a = scattered(0, i), b = scattered(1, i), c = scattered(2, i);

		order_shows |= (a + b) + c != a + (b + c);
	}
	cr_assert(order_shows, "these inputs have the same sum in any order");
	digests = shared_memory(sizeof(*digests));
	for (int backwards = 0; backwards < 2; backwards++) {
		post_backwards = backwards;
		RUN(ranks, reduce_everything, .modes = modes);
	}
}

Test(same_bits, on_four_ranks_in_either_order_of_arrival)
{
	run_in_both_orders(4, EVERY_MODE);
}

Test(same_bits, on_other_numbers_of_ranks)
{
	run_in_both_orders(2, BOTH_TRANSPORTS);
	run_in_both_orders(3, BOTH_TRANSPORTS);
	run_in_both_orders(6, BOTH_TRANSPORTS);
}

enum {
	COMPARED = 40,    /* elements, at the end of each rank's buffer */
	LONGEST = 300007, /* elements; past every threshold that two cores can afford */
	SEVERAL_CHUNKS = 1300021,
};

/* The documented order, written without coll/order.h. It overwrites the terms. */
static float sum_in_order(float *sums, size_t terms)
{
	size_t count = 1;

	while (2 * count <= terms)
		count *= 2;
	for (size_t i = 0, extra = terms - count; i < count; i++)
		sums[i] = i < extra ? sums[2 * i] + sums[2 * i + 1] : sums[i + extra];
	for (; count > 1; count /= 2)
		for (size_t i = 0; i < count / 2; i++)
			sums[i] = sums[2 * i] + sums[2 * i + 1];
	return sums[0];
}

static bool on_hosts; /* whose first ranks are in the order of the hosts */

static float expected_sum(size_t index)
{
	float by_host[JOB_RANKS] = {0}, terms[JOB_RANKS] = {0};
	size_t hosts = 0;

	for (int host = 0; host < job_size(); host++) {
		size_t count = 0;

		for (int rank = 0; rank < job_size(); rank++)
			if ((on_hosts ? host_of(rank) : rank) == host)
				terms[count++] = scattered(rank, index);
		if (count)
			by_host[hosts++] = sum_in_order(terms, count);
	}
	return sum_in_order(by_host, hosts);
}

static void fill_repeating(float *data, size_t count)
{
	for (size_t i = 0; i < count; i++)
		data[i] = i < COMPARED ? scattered(this_rank(), i) : data[i - COMPARED];
}

static void check_repeating(const float *data, size_t count, size_t first, const float *want,
			    const char *what)
{
	for (size_t i = 0; i < count; i++)
		CHECK_THAT(data[i] == want[(first + i) % COMPARED],
			   "%s of %zu: element %zu is %a, not %a", what, count, i, data[i],
			   want[(first + i) % COMPARED]);
}

static void sum_at_every_length(tutti_group *world)
{
	static const size_t lengths[] = {COMPARED, 1000, 5000, 20001, LONGEST, SEVERAL_CHUNKS};
	static const char *const algorithms[] = {"direct", "doubling", "halving", "split",
						 "topology"};
	static float in[SEVERAL_CHUNKS], out[SEVERAL_CHUNKS];
	float want[COMPARED], prefix[COMPARED];
	size_t size = (size_t)job_size(), tried = LENGTH(lengths) - !on_hosts;

	for (size_t i = 0; i < COMPARED; i++)
		want[i] = expected_sum(i);
	fill_repeating(in, lengths[tried - 1]);
	CHECK_AWAIT(tutti_scan(world, in, prefix, COMPARED, TUTTI_F32, TUTTI_SUM, NULL));
	for (size_t n = 0; n < tried; n++) {
		size_t count = lengths[n], each = count / size;
		int root = (int)(n * 2 % size);

		CHECK_AWAIT(tutti_allreduce(world, in, out, count, TUTTI_F32, TUTTI_SUM, NULL));
		check_repeating(out, count, 0, want, "allreduce");
		CHECK_AWAIT(tutti_reduce_scatter(world, in, out, each, TUTTI_F32, TUTTI_SUM, NULL));
		check_repeating(out, each, each * (size_t)this_rank(), want, "reduce_scatter");
		CHECK_AWAIT(tutti_scan(world, in, out, count, TUTTI_F32, TUTTI_SUM, NULL));
		check_repeating(out, count, 0, prefix, "scan");
		CHECK_AWAIT(tutti_reduce(world, in, out, count, TUTTI_F32, TUTTI_SUM, root, NULL));
		check_repeating(out, this_rank() == root ? count : 0, 0, want, "reduce");
	}
	for (size_t i = 0; i < LENGTH(algorithms) && !on_hosts; i++) {
		CHECK_AWAIT(tutti_allreduce(world, in, out, 100, TUTTI_F32, TUTTI_SUM,
					    TUTTI_OPTIONS(.algorithm = algorithms[i])));
		check_repeating(out, 100, 0, want, algorithms[i]);
	}
}

Test(same_bits, whatever_the_length_the_collective_and_the_root)
{
	static const int sizes[] = {3, 5, 6, 8, 11, 20};

	for (size_t i = 0; i < LENGTH(sizes); i++)
		RUN(sizes[i], sum_at_every_length, .modes = BOTH_TRANSPORTS);
}

Test(same_bits, whichever_rank_of_a_host_carries_a_sum)
{
	on_hosts = true;
	cluster_new(3, 1);
	RUN_ON("abcabcaab", sum_at_every_length);
	RUN_ON("aaabcc", sum_at_every_length);
}

static void add_long_doubles(void *left, const void *right, size_t count, tutti_type type,
			     void *arg)
{
	(void)type, (void)arg;
	for (size_t i = 0; i < count; i++)
		((float *)left)[i] =
			(float)((long double)((float *)left)[i] + ((const float *)right)[i]);
}

/* Each sum is 1 when rounded to the nearest, and more when rounded upward. */
static void sum_while_rounding_upward(tutti_group *world)
{
	static float data[5000];
	tutti_op ops[] = {TUTTI_SUM, TUTTI_AVG, TUTTI_SUM};

	CHECK_OK(tutti_op_register(
		world, TUTTI_REDUCTION(.name = "add", .combine = add_long_doubles), &ops[2]));
	CHECK_EQ(fesetround(FE_UPWARD), 0);
	feenableexcept(FE_OVERFLOW | FE_INVALID);

	int traps = fegetexcept();
	for (size_t turn = 0; turn < 4 * LENGTH(ops); turn++) {
		size_t count = turn % 2 ? LENGTH(data) : 2;
		tutti_op op = ops[turn / 4];

		for (size_t i = 0; i < count; i++)
			data[i] = this_rank() ? 0x1p-40F : op == TUTTI_AVG ? (float)job_size() : 1;
		data[0] = 0x1p127F;
		CHECK_AWAIT(tutti_allreduce(world, data, data, count, TUTTI_F32, op, NULL));
		CHECK(data[0] == (op == TUTTI_AVG ? 0x1p127F : INFINITY) && data[count - 1] == 1);
		CHECK(fegetround() == FE_UPWARD && fegetexcept() == traps);
	}
	fesetenv(FE_DFL_ENV);
}

Test(same_bits, whatever_the_floating_point_mode)
{
	RUN(2, sum_while_rounding_upward, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
	RUN(3, sum_while_rounding_upward, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}
