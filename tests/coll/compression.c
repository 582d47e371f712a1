/* Compressed sums: their error, their bits, special values, error feedback and the options. Ranks
 * that use TCP count as hosts of their own. */
#include "tests/net/cluster.h"

#include "runtime/base/list.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

TestSuite(compression, .timeout = 300);

enum {
	BLOCK = 128,
	LEAST = 1024,  /* floats in the smallest input that is compressed */
	MOST = 600011, /* more than one chunk, and no whole number of blocks */
	RANKS_MAX = 6,
};

static const tutti_compression modes[] = {TUTTI_COMPRESSION_BF16, TUTTI_COMPRESSION_INT8};
static float (*terms)[MOST]; /* of every rank */
static float out[MOST], other[MOST];

static double uniform(unsigned *seed)
{
	return (rand_r(seed) + 1.0) / (RAND_MAX + 2.0);
}

/* Normal values. With `spread`, each block has a magnitude of its own, from subnormal to huge. */
static void draw_terms(bool spread)
{
	unsigned seed = 1;

	terms = shared_memory(RANKS_MAX * sizeof(*terms));
	for (size_t rank = 0; rank < RANKS_MAX; rank++)
		for (size_t i = 0; i < MOST; i++)
			terms[rank][i] = ldexpf((float)(sqrt(-2 * log(uniform(&seed))) *
							cos(2 * M_PI * uniform(&seed))),
						spread ? (int)(i / BLOCK * 37 % 260) - 140 : 0);
}

static const float *mine(void)
{
	return terms[this_rank()];
}

static double exact_sum(size_t index)
{
	double sum = 0;

	for (int rank = 0; rank < job_size(); rank++)
		sum += terms[rank][index];
	return sum;
}

/* The documented bound, for a value whose block is within [first, end). */
static double bound_of(size_t first, size_t end)
{
	double magnitude = 0;

	for (int rank = 0; rank < job_size(); rank++) {
		float most = 0;

		for (size_t i = first; i < end; i++)
			most = fmaxf(most, fabsf(terms[rank][i]));
		magnitude += most;
	}
	return magnitude / 125 + job_size() * (double)FLT_MIN;
}

static void check_bound(const float *got, size_t count, tutti_compression mode, tutti_op op)
{
	double divisor = op == TUTTI_AVG ? job_size() : 1, bound = 0;
	size_t block = mode == TUTTI_COMPRESSION_INT8 ? BLOCK : 1, inexact = 0;

	for (size_t i = 0; i < count; i++) {
		double want = exact_sum(i) / divisor, error = fabs(got[i] - want);

		if (i % block == 0)
			bound = bound_of(i, i + block < count ? i + block : count) / divisor +
				(divisor - 1) * FLT_MIN;
		CHECK_THAT(error <= bound, "mode %d, element %zu of %zu is %a, not %a within %a",
			   mode, i, count, got[i], want, bound);
		inexact += error > fabs(want) * 1e-5;
	}
	CHECK_THAT(inexact > count / 2, "nothing was compressed");
}

static void check_same_on_all(tutti_group *world, const float *data, size_t count)
{
	memcpy(other, data, count * sizeof(*data));
	CHECK_AWAIT(tutti_broadcast(world, other, count, TUTTI_U32, 0, NULL));
	CHECK_EQ(memcmp(other, data, count * sizeof(*data)), 0);
}

static tutti_future *sum(tutti_group *group, const float *in, size_t count, tutti_compression mode)
{
	return tutti_allreduce(group, in, out, count, TUTTI_F32, TUTTI_SUM,
			       TUTTI_OPTIONS(.compression = mode));
}

static void stays_within_the_bound(tutti_group *world)
{
	static const size_t counts[] = {LEAST, 40001, MOST};

	for (size_t turn = 0; turn < 2 * LENGTH(counts); turn++) {
		size_t count = counts[turn / 2];
		tutti_compression mode = modes[turn % 2];
		tutti_op op = turn % 3 ? TUTTI_SUM : TUTTI_AVG;

		memcpy(out, mine(), sizeof(out));
		CHECK_AWAIT(tutti_allreduce(world, turn % 4 ? mine() : out, out, count, TUTTI_F32,
					    op, TUTTI_OPTIONS(.compression = mode)));
		check_same_on_all(world, out, count);
		if (this_rank() == 0)
			check_bound(out, count, mode, op);
	}
}

Test(compression, all_ranks_get_the_same_bits_within_the_documented_bound)
{
	draw_terms(true);
	RUN(2, stays_within_the_bound, .modes = MODE_TCP);
	RUN(5, stays_within_the_bound, .modes = MODE_TCP);
}

static uint64_t bytes_sent(tutti_group *world)
{
	uint64_t bytes = 0;

	for (int peer = 0; peer < job_size(); peer++)
		bytes += link_to(world, peer).bytes_sent;
	return bytes;
}

static double relative_rms_error(const float *got, size_t first, size_t count)
{
	double errors = 0, sums = 0;

	for (size_t i = 0; i < count; i++) {
		errors += pow(got[i] - exact_sum(first + i), 2);
		sums += pow(exact_sum(first + i), 2);
	}
	return sqrt(errors / sums);
}

static void check_rms_error(size_t first, size_t count, tutti_compression mode)
{
	double error = relative_rms_error(out, first, count);

	CHECK_THAT(error > 1e-4 && error < (mode == TUTTI_COMPRESSION_INT8 ? 0.01 : 0.003),
		   "mode %d has an error of %g", mode, error);
}

static void saves_bytes(tutti_group *world)
{
	for (size_t m = 0; m < LENGTH(modes); m++) {
		uint64_t before = bytes_sent(world);

		CHECK_AWAIT(sum(world, mine(), MOST, modes[m]));
		CHECK(1.5 * sizeof(out) / (double)(bytes_sent(world) - before) > (m ? 3.85 : 1.99));
		check_rms_error(0, MOST, modes[m]);
	}
}

Test(compression, four_ranks_send_a_half_or_a_quarter_and_err_by_under_one_per_cent)
{
	draw_terms(false);
	RUN(4, saves_bytes, .modes = MODE_TCP);
}

static void check_other_forms(tutti_group *world, tutti_compression mode)
{
	const tutti_options *options = TUTTI_OPTIONS(.compression = mode);
	size_t counts[RANKS_MAX] = {70001, 0, 129, 150000, 5, 3000}, first = 0, count = 5000;
	tutti_part parts[] = {{mine(), out, 77}, {mine() + 77, out + 77, count - 77}};

	for (int rank = 0; rank < this_rank(); rank++)
		first += counts[rank];
	CHECK_AWAIT(
		tutti_reduce_scatterv(world, mine(), out, counts, TUTTI_F32, TUTTI_SUM, options));
	if (counts[this_rank()] > BLOCK)
		check_rms_error(first, counts[this_rank()], mode);

	CHECK_AWAIT(sum(world, mine(), count, mode));
	memcpy(other, out, count * sizeof(*out));
	memset(out, 0, sizeof(out));
	CHECK_AWAIT(tutti_allreduce_coalesced(world, parts, 2, TUTTI_F32, TUTTI_SUM, options));
	CHECK_EQ(memcmp(other, out, count * sizeof(*out)), 0);

	for (size_t i = 0; i < count; i++)
		out[i] = other[i] = mine()[i] * (float)job_size();
	CHECK_AWAIT(tutti_allreduce_multi(world, (void *[]){out, other}, 2, count, TUTTI_F32,
					  TUTTI_AVG, options));
	check_rms_error(0, count, mode);
}

static void works_in_other_forms(tutti_group *world)
{
	for (size_t m = 0; m < LENGTH(modes); m++)
		check_other_forms(world, modes[m]);
}

Test(compression, reduce_scatter_and_the_coalesced_and_multi_forms_are_compressed)
{
	draw_terms(false);
	RUN(3, works_in_other_forms, .modes = MODE_TCP);
}

static void keeps_special_values(tutti_group *world)
{
	static const float cases[][4] = {
		/* three terms, and their sum */
		{NAN, 1, 1, NAN},
		{1, 1, -NAN, NAN},
		{1, INFINITY, 1, INFINITY},
		{-INFINITY, 1, -INFINITY, -INFINITY},
		{INFINITY, 1, -INFINITY, NAN},
		{0, 0, 0, 0},
	};
	static float in[3 * LEAST], residual[LENGTH(in)];

	for (size_t i = 0; i < LENGTH(in); i++)
		in[i] = i % 7 < LENGTH(cases) ? cases[i % 7][this_rank()] : 1;
	CHECK_EQ(fesetround(FE_UPWARD), 0);
	feenableexcept(FE_OVERFLOW | FE_INVALID);
	for (size_t m = 0; m < LENGTH(modes); m++) {
		CHECK_AWAIT(tutti_allreduce(
			world, in, out, LENGTH(in), TUTTI_F32, TUTTI_SUM,
			TUTTI_OPTIONS(.compression = modes[m], .residual = residual)));
		check_same_on_all(world, out, LENGTH(in));
		for (size_t i = 0; i < LENGTH(in); i++) {
			float want = i % 7 < LENGTH(cases) ? cases[i % 7][3] : 3;

			CHECK(isnan(want) ? isnan(out[i])
					  : out[i] == want || fabsf(out[i] - want) < want / 125);
			CHECK(fabsf(residual[i]) < 0.02F);
		}
	}
	fesetenv(FE_DFL_ENV);

	for (size_t i = 0; i < LENGTH(in); i++)
		in[i] = this_rank() == 1 ? FLT_MAX : 0;
	for (size_t m = 0; m < LENGTH(modes); m++) {
		CHECK_AWAIT(sum(world, in, LENGTH(in), modes[m]));
		for (size_t i = 0; i < LENGTH(in); i++)
			CHECK(isfinite(out[i]) && out[i] > 0.99F * FLT_MAX);
	}
}

Test(compression, nan_and_infinity_survive_and_harm_no_neighbour)
{
	RUN(3, keeps_special_values, .modes = MODE_TCP);
}

/* Without feedback, every round would make the same error again. */
static void feeds_errors_back(tutti_group *world)
{
	enum {
		ROUNDS = 4
	};
	static float residual[MOST], total[MOST];
	const tutti_options *options =
		TUTTI_OPTIONS(.compression = TUTTI_COMPRESSION_INT8, .residual = residual);

	for (int round = 0; round < ROUNDS; round++) {
		CHECK_AWAIT(
			tutti_allreduce(world, mine(), out, MOST, TUTTI_F32, TUTTI_AVG, options));
		for (size_t i = 0; i < MOST; i++)
			total[i] += out[i] * (float)job_size() / ROUNDS;
	}
	CHECK(relative_rms_error(total, 0, MOST) < 0.01 / ROUNDS);

	CHECK_AWAIT(tutti_allreduce(world, residual, residual, MOST, TUTTI_F32, TUTTI_SUM, NULL));
	for (size_t i = 0; i < MOST; i++)
		total[i] += residual[i] * (float)job_size() / ROUNDS;
	CHECK(relative_rms_error(total, 0, MOST) < 1e-6);
}

Test(compression, the_residuals_hold_all_that_the_results_lack)
{
	draw_terms(false);
	RUN(3, feeds_errors_back, .modes = MODE_TCP);
}

static void works_between_hosts(tutti_group *world)
{
	stays_within_the_bound(world);
	works_in_other_forms(world);
	feeds_errors_back(world);
}

Test(compression, hosts_with_unequal_numbers_of_ranks_compress_between_them)
{
	draw_terms(false);
	cluster_new(3, 1);
	RUN_ON("abbab", works_between_hosts);
	RUN_ON("aabc", works_between_hosts);
}

static void scatter_unlike_blocks(tutti_group *world)
{
	const size_t count = 1000;

	for (size_t i = 0; i < 4 * count; i++)
		other[i] = i / count == 2 ? 1e6F : 1;
	CHECK_AWAIT(tutti_reduce_scatter(world, other, out, count, TUTTI_F32, TUTTI_SUM,
					 TUTTI_OPTIONS(.compression = TUTTI_COMPRESSION_INT8)));
	for (size_t i = 0; i < count; i++)
		CHECK(fabsf(out[i] / (this_rank() == 2 ? 4e6F : 4) - 1) <= 1.0F / 125);
}

Test(compression, the_ranks_of_a_host_share_no_scale)
{
	cluster_new(2, 1);
	RUN_ON("abab", scatter_unlike_blocks);
}

static bool is_exact(tutti_future *future, size_t count)
{
	CHECK_AWAIT(future);
	return relative_rms_error(out, 0, count) < 1e-6;
}

static void follows_the_group(tutti_group *world)
{
	bool apart = in_mode(MODE_TCP);
	tutti_group *child;

	CHECK(is_exact(sum(world, mine(), LEAST, TUTTI_COMPRESSION_DEFAULT), LEAST));
	CHECK_OK(tutti_group_set_compression(world, TUTTI_COMPRESSION_INT8));
	CHECK_AWAIT(tutti_group_split(world, 0, 0, &child, NULL));
	CHECK(is_exact(sum(child, mine(), LEAST, TUTTI_COMPRESSION_DEFAULT), LEAST) != apart);
	CHECK(is_exact(sum(child, mine(), LEAST - 1, TUTTI_COMPRESSION_DEFAULT), LEAST - 1));
	CHECK(is_exact(sum(child, mine(), LEAST, TUTTI_COMPRESSION_NONE), LEAST));
	CHECK(is_exact(tutti_allreduce(child, mine(), out, LEAST, TUTTI_F32, TUTTI_SUM,
				       TUTTI_OPTIONS(.algorithm = "ring")),
		       LEAST));
	CHECK_AWAIT(tutti_allreduce(child, mine(), out, LEAST, TUTTI_F32, TUTTI_MAX, NULL));
	CHECK(out[9] == fmaxf(terms[0][9], terms[1][9]));
	tutti_group_release(child);

	/* The group's setting matches the same option. */
	CHECK(is_exact(sum(world, mine(), LEAST, this_rank() ? TUTTI_COMPRESSION_INT8 : 0),
		       LEAST) != apart);
	CHECK_OK(tutti_group_set_compression(world, TUTTI_COMPRESSION_NONE));
	CHECK(is_exact(sum(world, mine(), LEAST, TUTTI_COMPRESSION_DEFAULT), LEAST));
}

Test(compression, a_group_compresses_only_large_float_sums_that_leave_the_host)
{
	draw_terms(false);
	RUN(2, follows_the_group, .modes = BOTH_TRANSPORTS);
}

static void finds_mismatches(tutti_group *world)
{
	static float in[4 * LEAST];

	for (int turn = 0; turn < 4; turn++) {
		tutti_group *group;

		CHECK_AWAIT(tutti_group_split(world, 0, 0, &group, NULL));
		if (this_rank())
			CHECK_OK(tutti_group_set_compression(group, TUTTI_COMPRESSION_INT8));
		CHECK_FAILS(sum(group, in, turn % 2 ? 2 : LENGTH(in),
				this_rank() || turn < 2 ? 0 : TUTTI_COMPRESSION_BF16),
			    TUTTI_MISMATCH, "op sum, compression int8");
		CHECK(turn < 2 || strstr(tutti_last_error(), "op sum, compression bf16"));
		tutti_group_release(group);
	}
}

Test(compression, ranks_that_differ_in_it_get_a_mismatch)
{
	RUN(2, finds_mismatches, .modes = BOTH_TRANSPORTS);
}

static void refuses_bad_options(tutti_group *world)
{
	const tutti_options *int8 = TUTTI_OPTIONS(.compression = TUTTI_COMPRESSION_INT8);

	CHECK_STATUS(tutti_group_set_compression(NULL, TUTTI_COMPRESSION_INT8), TUTTI_INVALID);
	CHECK_STATUS(tutti_group_set_compression(world, 4), TUTTI_INVALID);
	CHECK_FAILS(sum(world, other, 1, -1), TUTTI_INVALID, "-1, which is no tutti_compression");
	CHECK_FAILS(tutti_allreduce(world, out, out, 1, TUTTI_F64, TUTTI_SUM, int8), TUTTI_INVALID,
		    "of f32 with sum or avg");
	CHECK_FAILS(tutti_allreduce(world, out, out, 1, TUTTI_F32, TUTTI_MAX, int8), TUTTI_INVALID,
		    "of f32 with sum or avg");
	CHECK_FAILS(tutti_broadcast(world, out, 1, TUTTI_F32, 0, int8), TUTTI_INVALID,
		    "needs an allreduce");
	CHECK_FAILS(tutti_send(world, out, 1, TUTTI_F32, 0, 0, int8), TUTTI_INVALID,
		    "needs an allreduce");
	CHECK_FAILS(tutti_allreduce(world, out, out, 1, TUTTI_F32, TUTTI_SUM,
				    TUTTI_OPTIONS(.algorithm = "ring",
						  .compression = TUTTI_COMPRESSION_BF16)),
		    TUTTI_INVALID, "cannot be combined");
	CHECK_FAILS(tutti_allreduce(world, out, out, 2, TUTTI_F32, TUTTI_SUM,
				    TUTTI_OPTIONS(.residual = out + 1)),
		    TUTTI_INVALID, "options.residual overlaps");
	CHECK_FAILS(tutti_reduce_scatter(world, out, out, 2, TUTTI_F32, TUTTI_SUM,
					 TUTTI_OPTIONS(.residual = other)),
		    TUTTI_INVALID, "options.residual needs a tutti_allreduce");

	tutti_future *gate = tutti_promise(world);
	tutti_future *held = tutti_allreduce(world, out, out, 2, TUTTI_F32, TUTTI_SUM,
					     TUTTI_OPTIONS(.after = gate, .residual = other));
	CHECK_EQ(tutti_pending(world, other + 1, 1), 1);
	CHECK_EQ(tutti_pending(world, other + 2, 1), 0);
	tutti_abort(gate);
	tutti_release(gate);
	CHECK_FAILS(held, TUTTI_ABORTED, "");
}

Test(compression, bad_options_are_refused_and_a_residual_counts_as_a_buffer)
{
	RUN(1, refuses_bad_options);
}
