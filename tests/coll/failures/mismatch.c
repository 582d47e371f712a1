/* Every way in which one rank's call can differ is found, and both sides are spelled out. Each case
 * breaks a group of its own, and the world goes on. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"

#include <string.h>

TestSuite(mismatch, .timeout = 900);

enum {
	RANKS = 3
};

static uint32_t in[RANKS * 200000], out[RANKS * 200000];
static struct user_ops user;

static tutti_future *user_reduction(tutti_group *group, bool odd)
{
	return tutti_allreduce(group, in, out, 5, TUTTI_U32,
			       user.ops[odd ? LAST_NONZERO : BYTE_SUM], NULL);
}

static tutti_future *user_or_built_in(tutti_group *group, bool odd)
{
	return tutti_reduce(group, in, out, 5, TUTTI_U32, odd ? user.ops[BYTE_SUM] : TUTTI_MIN, 1,
			    NULL);
}

static tutti_future *precision(tutti_group *group, bool odd)
{
	return tutti_allreduce(group, in, out, 5, TUTTI_F16, TUTTI_SUM,
			       TUTTI_OPTIONS(.precise = odd));
}

static tutti_future *algorithm(tutti_group *group, bool odd)
{
	return tutti_broadcast(group, out, 5, TUTTI_U32, 0,
			       TUTTI_OPTIONS(.algorithm = odd ? "chain" : "tree"));
}

static tutti_future *shape(tutti_group *group, bool odd)
{
	const size_t sizes[] = {odd ? 6 : 4, odd ? 4 : 6};

	return tutti_allreduce_sparse(group, &(tutti_sparse){.sparse_dims = 2, .shape = sizes},
				      TUTTI_F32, NULL);
}

static const size_t uneven[2][RANKS] = {{1, 2, 3}, {3, 2, 1}};

static tutti_future *gathered_counts(tutti_group *group, bool odd)
{
	return tutti_gatherv(group, in, out, uneven[odd], TUTTI_U32, 1, NULL);
}

static tutti_future *scattered_counts(tutti_group *group, bool odd)
{
	return tutti_scatterv(group, in, out, uneven[odd], TUTTI_U32, 0, NULL);
}

static tutti_future *pairwise(tutti_group *group, bool odd, size_t sent, size_t expected)
{
	size_t sends[RANKS] = {sent, sent, sent}, gets[RANKS] = {sent, sent, sent};

	if (odd)
		gets[1] = expected;
	return tutti_alltoallv(group, in, sends, out, gets, TUTTI_U32, NULL);
}

static tutti_future *pair_expects_nothing(tutti_group *group, bool odd)
{
	return pairwise(group, odd, 7, 0);
}

static tutti_future *pair_sends_nothing(tutti_group *group, bool odd)
{
	return pairwise(group, odd, 0, 200000);
}

static tutti_future *pair_expects_whole_windows(tutti_group *group, bool odd)
{
	return pairwise(group, odd, 196608, 131072);
}

static tutti_future *parts(tutti_group *group, bool odd)
{
	const tutti_part both[] = {{in, out, odd ? 2 : 4}, {in + 4, out + 4, odd ? 4 : 2}};

	return tutti_allreduce_coalesced(group, both, 2, TUTTI_U32, TUTTI_SUM, NULL);
}

static tutti_future *local_buffers(tutti_group *group, bool odd)
{
	return tutti_allreduce_multi(group, (void *[]){out, out + 8, out + 16}, odd ? 3 : 2, 8,
				     TUTTI_U32, TUTTI_SUM, NULL);
}

static tutti_future *rank_list(tutti_group *group, bool odd)
{
	static tutti_group *made;

	return tutti_group_create(group, (const int[]){odd, !odd}, 2, &made, NULL);
}

static tutti_future *only_receivers(tutti_group *group, bool odd)
{
	int root = (tutti_rank(group) + 1) % RANKS;

	return odd ? tutti_scatter(group, in, out, 5, TUTTI_U32, root, NULL)
		   : tutti_broadcast(group, out, 5, TUTTI_U32, 1, NULL);
}

static const struct difference {
	tutti_future *(*post)(tutti_group *, bool odd);
	const char *usual, *odd;
} differences[] = {
	{user_reduction, "byte", "last"},
	{user_or_built_in, "op min", "byte"},
	{precision, "op sum", "op sum, precise"},
	{algorithm, "algorithm tree", "algorithm chain"},
	{shape, "4, 6]", "6, 4]"},
	{gathered_counts, "counts [1, 2, 3]", "counts [3, 2, 1]"},
	{scattered_counts, "counts [1, 2, 3]", "counts [3, 2, 1]"},
	{pair_expects_nothing, "count 7 for this pair", "count 0 for this pair"},
	{pair_sends_nothing, "count 0 for this pair", "count 200000 for this pair"},
	{pair_expects_whole_windows, "count 196608 for", "count 131072 for"},
	{parts, "counts [4, 2]", "counts [2, 4]"},
	{local_buffers, "n [2]", "n [3]"},
	{rank_list, "ranks [0, 1]", "ranks [1, 0]"},
	{only_receivers, "called broadcast", "called scatter"},
};

/* A rank that needs nothing of the odd one may have finished. The barrier tells it. */
static void check_told(tutti_group *group, tutti_status status, const char *message,
		       const char *usual, const char *odd)
{
	if (status != TUTTI_OK) {
		CHECK_THAT(status == TUTTI_MISMATCH, "%s", message);
		CHECK_CONTAINS(message, usual);
		CHECK_CONTAINS(message, odd);
	}
	CHECK_FAILS(tutti_barrier(group, NULL), TUTTI_MISMATCH, usual);
	CHECK_CONTAINS(tutti_last_error(), odd);
}

/* Those who call first get as far as they can, so that a rank which only sends is done. */
static void differ(tutti_group *world, const struct difference *difference, int odd_rank,
		   bool odd_first)
{
	tutti_group *group = SUBGROUP(world, "doomed", 0, 1, 2);
	bool odd = this_rank() == odd_rank;

	if (odd != odd_first)
		meet_driving(world);

	tutti_future *future = difference->post(group, odd);
	if (odd == odd_first) {
		tutti_wait(future, 1);
		meet_driving(world);
	}

	tutti_status status = tutti_await(future);
	check_told(group, status, tutti_last_error(), difference->usual, difference->odd);
	CHECK_CONTAINS(tutti_last_error(), title_of(group, odd_rank, world));
	check_group_works(world);
	tutti_group_release(group);
}

static void differ_in_every_way(tutti_group *world)
{
	user = user_ops_register(world);
	sign_in();
	for (size_t i = 0; i < 4 * LENGTH(differences); i++)
		if (drill_samples(i))
			differ(world, &differences[i / 4], i % 2 ? 0 : 2, i / 2 % 2);
}

Test(mismatch, whatever_differs_beyond_the_plain_arguments_is_spelled_out)
{
	RUN(RANKS, differ_in_every_way, .modes = EVERY_MODE);
}

enum field {
	COUNT,
	TYPE,
	REDUCTION,
	ROOT,
	FIELDS
};

/* False if the call has no such argument. */
static bool vary(struct call *call, enum field field, bool odd)
{
	call_set_reduction(call, odd && field == TYPE ? TUTTI_I32 : TUTTI_U32,
			   odd && field == REDUCTION ? TUTTI_BOR : TUTTI_MAX, BUILT_IN);
	call->spread = RISING;
	call->count += odd && field == COUNT ? 50 : 0;
	call->root = odd && field == ROOT;
	if (call->kind == TUTTI_KIND_BARRIER || call->form == BATCH)
		return false;
	return field == TYPE || (field == COUNT && call->form != DYNAMIC) ||
	       (field == REDUCTION && kind_reduces(call->kind)) ||
	       (field == ROOT && kind_has_root(call->kind));
}

static void vary_every_argument(tutti_group *world)
{
	static const char *const spelt[FIELDS][2] = {
		{"count", "count"}, {"u32", "i32"}, {"op max", "op bor"}, {"root 0", "root 1"}};
	uint64_t state = job_mode();

	for (size_t i = 0; i < FIELDS * variant_count; i++) {
		enum field field = i / variant_count;
		struct call call = drill_call(&state, variants[i % variant_count], 5,
					      draw(&state, 4) ? 200 : 300000);

		if (!vary(&call, field, (int)draw(&state, 5) == this_rank()) || !drill_samples(i))
			continue;

		tutti_group *group = SUBGROUP(world, "doomed", 0, 1, 2, 3, 4);
		struct outcome outcome = drill_finish(trial_start(group, &call, NULL, NULL));
		/* Where no rank has waited for the odd one, all may begin a barrier unawares. */
		if (field == ROOT && outcome.status == TUTTI_OK)
			tutti_await(tutti_barrier(group, NULL));
		check_told(group, outcome.status, outcome.message, spelt[field][0],
			   spelt[field][1]);
		CHECK(!strstr(tutti_last_error(), "further arguments"));
		check_group_works(world);
		tutti_group_release(group);
	}
	drill_tidy();
}

Test(mismatch, every_form_compares_its_count_type_reduction_and_root)
{
	RUN(5, vary_every_argument, .modes = EVERY_MODE);
}
