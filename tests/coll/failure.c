/* Abort, timeout, mismatch and loss: each ends the right work, with a message that says who. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(failure, .timeout = 300);

static const size_t counts[] = {SMALL, MEDIUM, LARGE};

/* Rank 3 calls only when all the others have seen the end of it. Their data may still reach it
 * ahead of the error. */
static void abort_before_all_have_called(tutti_group *world)
{
	for (int i = 0; i < (int)LENGTH(counts); i++) {
		if (this_rank() == 3)
			gate_wait_driving(world, i, 3);

		struct sum sum = sum_start(world, counts[i], i, NULL);
		if (this_rank() == 1)
			tutti_abort(sum.future);
		if (this_rank() == 3 && tutti_wait(sum.future, TUTTI_FOREVER) == TUTTI_OK)
			CHECK_SUM(sum);
		else
			CHECK_SUM_FAILS(sum, TUTTI_ABORTED, this_rank() == 1 ? "" : "rank 1");
		gate_open(i);
		CHECK_WORKS(world);
	}
}

Test(failure, an_abort_ends_one_operation_everywhere_and_names_who)
{
	RUN(4, abort_before_all_have_called, .modes = EVERY_MODE);
}

static void abort_at_random(tutti_group *world)
{
	unsigned seed = (unsigned)this_rank();
	struct sum sums[16];

	for (int round = 0; round < (full_run() ? 300 : 15); round++) {
		for (size_t i = 0; i < LENGTH(sums); i++)
			sums[i] = sum_start(world, counts[i / 2 % 2], round + i, NULL);
		for (size_t i = 0; i < LENGTH(sums); i++) {
			if (i % 2 && rand_r(&seed) % 4 == 0)
				tutti_abort(sums[i].future);
			if (tutti_wait(sums[i].future, TUTTI_FOREVER) == TUTTI_OK || i % 2 == 0)
				CHECK_SUM(sums[i]);
			else
				CHECK_SUM_FAILS(sums[i], TUTTI_ABORTED, "");
		}
	}
}

Test(failure, aborts_at_any_moment_leave_their_neighbours_and_all_successes_right)
{
	RUN(4, abort_at_random, .modes = EVERY_MODE);
}

static void abort_too_late(tutti_group *world)
{
	struct sum sum = sum_start(world, SMALL, 0, NULL);

	CHECK_OK(tutti_wait(sum.future, TUTTI_FOREVER));
	tutti_abort(sum.future);
	CHECK_SUM(sum);
}

Test(failure, aborting_what_is_done_changes_nothing)
{
	RUN(3, abort_too_late);
}

static void wait_for_a_late_rank(tutti_group *world)
{
	CHECK_WORKS(world);
	if (this_rank() == 0)
		gate_wait_driving(world, 0, 2);
	if (this_rank() == 3)
		gate_wait_driving(world, 1, 1);

	int64_t start = now_ms();
	struct sum sum =
		sum_start(world, SMALL, 0,
			  TUTTI_OPTIONS(.timeout_ms = this_rank() ? 0 : 500, .name = "loss"));
	gate_open(0);
	if (this_rank() == 0) {
		CHECK_SUM_FAILS(sum, TUTTI_TIMEOUT, "rank 3");
		CHECK_CONTAINS(tutti_last_error(), "500 ms");
		CHECK_CONTAINS(tutti_last_error(), "loss");
		CHECK(now_ms() - start >= 500);
		gate_open(1);
	} else if (tutti_wait(sum.future, TUTTI_FOREVER) == TUTTI_OK) {
		CHECK_SUM(sum);
	} else {
		CHECK_SUM_FAILS(sum, TUTTI_ABORTED, "rank 0");
	}
	CHECK_WORKS(world);
}

Test(failure, a_timeout_names_the_late_rank_and_the_group_goes_on)
{
	RUN(4, wait_for_a_late_rank, .modes = EVERY_MODE);
}

static void time_out_by_default(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, this_rank(), 0);

	if (this_rank() == 0) {
		CHECK_OK(tutti_group_set_timeout(world, 30));

		tutti_future *recv = tutti_recv(world, data, 1, TUTTI_U32, 1, 0, NULL);
		CHECK_FAILS(tutti_send(world, data + 1, LARGE - 1, TUTTI_U32, 1, 1, NULL),
			    TUTTI_TIMEOUT, "rank 1");
		CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_TIMEOUT, "rank 1");
		CHECK_STATUS(tutti_test(recv), TUTTI_PENDING);
		tutti_abort(recv);
		CHECK_FAILS(recv, TUTTI_ABORTED, "");
		CHECK_FAILS(tutti_recv(world, data, 1, TUTTI_U32, 1, 0,
				       TUTTI_OPTIONS(.timeout_ms = 10)),
			    TUTTI_TIMEOUT, "rank 1");
	}
	meet();
	free(data);
}

Test(failure, collectives_and_sends_time_out_by_default_and_receives_when_asked)
{
	RUN(2, time_out_by_default, .modes = EVERY_MODE);
}

struct call {
	tutti_kind kind;
	size_t count;
	tutti_type type;
	tutti_op op;
	int root;
	const char *spelt; /* what a message must say of this side */
};

#define ALLREDUCE(count, type, op, spelt) \
	{ \
		TUTTI_KIND_ALLREDUCE, count, type, op, 0, spelt \
	}
#define SUM(count, spelt) ALLREDUCE(count, TUTTI_U32, TUTTI_SUM, spelt)
#define BROADCAST(root, spelt) \
	{ \
		TUTTI_KIND_BROADCAST, 77, TUTTI_U32, TUTTI_SUM, root, spelt \
	}

/* What the last rank calls comes second. */
static const struct call disagreements[][2] = {
	{SUM(77, "77"), SUM(78, "78")},
	{SUM(77, "77"), SUM(0, "0")},
	{SUM(77, "77"), SUM(1000000, "1000000")},
	{SUM(999999, "999999"), SUM(1000000, "1000000")},
	{SUM(77, "u32"), ALLREDUCE(77, TUTTI_F32, TUTTI_SUM, "f32")},
	{SUM(0, "u32"), ALLREDUCE(0, TUTTI_F32, TUTTI_SUM, "f32")},
	{SUM(77, "sum"), ALLREDUCE(77, TUTTI_U32, TUTTI_MAX, "max")},
	{SUM(77, "allreduce"), {.kind = TUTTI_KIND_BARRIER, .spelt = "barrier"}},
	{SUM(77, "allreduce"), BROADCAST(0, "broadcast")},
};

static const struct call *calls;

static tutti_future *make_call(tutti_group *world, const struct call *call)
{
	static uint32_t data[1000000];

	if (call->kind == TUTTI_KIND_BARRIER)
		return tutti_barrier(world, NULL);
	if (call->kind == TUTTI_KIND_BROADCAST)
		return tutti_broadcast(world, data, call->count, call->type, call->root, NULL);
	return tutti_allreduce(world, data, data, call->count, call->type, call->op, NULL);
}

static void check_mismatch(tutti_future *future)
{
	CHECK_FAILS(future, TUTTI_MISMATCH, calls[0].spelt);
	CHECK_CONTAINS(tutti_last_error(), calls[1].spelt);
}

static void disagree(tutti_group *world)
{
	check_mismatch(make_call(world, &calls[this_rank() == job_size() - 1]));
	check_mismatch(tutti_barrier(world, NULL));
	meet_driving(world);
}

Test(failure, a_mismatch_spells_out_both_sides_and_fails_later_collectives)
{
	for (size_t i = 0; i < LENGTH(disagreements); i++) {
		calls = disagreements[i];
		RUN(2, disagree, .modes = BOTH_TRANSPORTS);
		RUN(5, disagree, .modes = i == 0 || full_run() ? EVERY_MODE : 0);
	}
}

Test(failure, a_mismatch_in_which_nobody_sends_is_found)
{
	static const struct call each_waits[] = {BROADCAST(1, "root 1"), BROADCAST(0, "root 0")};

	calls = each_waits;
	RUN(2, disagree, .modes = EVERY_MODE);
}

static void both_send(tutti_group *world)
{
	tutti_status status = tutti_await(make_call(world, &calls[this_rank()]));

	CHECK(status == TUTTI_OK || status == TUTTI_MISMATCH);
	check_mismatch(tutti_barrier(world, NULL));
	meet_driving(world);
}

Test(failure, a_mismatch_in_which_nobody_receives_fails_the_next_collective)
{
	static const struct call each_sends[] = {BROADCAST(0, "root 0"), BROADCAST(1, "root 1")};

	calls = each_sends;
	RUN(2, both_send, .modes = EVERY_MODE);
}

static void pass_a_token(tutti_group *world, tutti_future *any, const uint32_t *got, int ranks)
{
	uint32_t token = (uint32_t)this_rank();

	CHECK_AWAIT(tutti_send(world, &token, 1, TUTTI_U32, (this_rank() + 1) % ranks, 0, NULL));
	CHECK_AWAIT(any);
	CHECK_EQ(*got, (this_rank() + ranks - 1) % ranks);
}

static bool links_are_open, dies;

/* Rank 4 leaves, by death or by finalize, while the others need it. */
static void lose_rank_4(void)
{
	tutti_group *world = join_world();
	uint32_t got = 0, never;

	if (links_are_open)
		CHECK_WORKS(world);
	if (this_rank() == 4) {
		gate_wait_driving(world, 0, 4);
		if (dies)
			kill_rank(4);
		CHECK_OK(tutti_finalize(world));
		return;
	}

	tutti_future *any = tutti_recv(world, &got, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL);
	tutti_future *named = tutti_recv(world, &never, 1, TUTTI_U32, 4, 1, NULL);
	struct sum sum = sum_start(world, MEDIUM, 0, NULL);
	gate_open(0);
	CHECK_SUM_FAILS(sum, TUTTI_PEER_LOST, "rank 4");
	CHECK_FAILS(named, TUTTI_PEER_LOST, "rank 4");
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "rank 4");
	CHECK_FAILS(tutti_send(world, &got, 0, TUTTI_U32, 4, 1, NULL), TUTTI_PEER_LOST, "rank 4");
	pass_a_token(world, any, &got, 4);
	gate_open(1);
	gate_wait_driving(world, 1, 4);
	CHECK_OK(tutti_finalize(world));
}

static void run_with_and_without_links(void)
{
	RUN(5, NULL, .raw = lose_rank_4, .modes = EVERY_MODE);
	links_are_open = true;
	RUN(5, NULL, .raw = lose_rank_4, .modes = EVERY_MODE);
}

Test(failure, every_survivor_names_a_killed_peer_and_can_still_send)
{
	dies = true;
	run_with_and_without_links();
}

Test(failure, work_that_needs_a_finalized_peer_fails_and_names_it)
{
	run_with_and_without_links();
}

/* The survivors have never talked to each other. */
static void lose_rank_0(tutti_group *world)
{
	uint32_t mine = (uint32_t)this_rank(), got = 0;
	int peer = 3 - this_rank();

	meet_driving(world);
	if (this_rank() == 0)
		kill_rank(0);
	wait_until_gone(0);

	tutti_future *recv = tutti_recv(world, &got, 1, TUTTI_U32, peer, 0, NULL);
	CHECK_AWAIT(tutti_send(world, &mine, 1, TUTTI_U32, peer, 0, NULL));
	CHECK_AWAIT(recv);
	CHECK_EQ(got, peer);
}

Test(failure, nothing_after_init_needs_rank_0)
{
	RUN(3, lose_rank_0, .modes = EVERY_MODE);
}
