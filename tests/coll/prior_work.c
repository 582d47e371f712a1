/* A barrier waits for every rank, and for every collective that was posted before it. */
#include "tests/harness.h"
#include "tests/payload.h"

TestSuite(prior_work, .timeout = 300);

static void count_arrivals(tutti_group *world)
{
	for (int round = 0; round < 50; round++) {
		gate_open(round);
		CHECK_AWAIT(tutti_barrier(world, NULL));
		CHECK_EQ(gate_count(round), job_size());
	}
}

Test(prior_work, no_rank_leaves_a_barrier_before_all_have_entered)
{
	RUN(1, count_arrivals);
	RUN(5, count_arrivals, .modes = EVERY_MODE);
}

static uint32_t *everyones_buffers;

static uint32_t *buffer_of(int rank)
{
	return everyones_buffers + (size_t)rank * LARGE;
}

static void look_at_the_others(tutti_group *world)
{
	uint32_t *mine = buffer_of(this_rank());

	payload_fill(mine, LARGE, this_rank(), 0);
	tutti_future *sum = tutti_allreduce(world, mine, mine, LARGE, TUTTI_U32, TUTTI_SUM, NULL);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	for (int rank = 0; rank < job_size(); rank++)
		CHECK_PAYLOAD(buffer_of(rank), LARGE, SUM_OF_ALL, 0);
	CHECK_AWAIT(sum);
}

Test(prior_work, after_a_barrier_every_ranks_result_is_complete)
{
	everyones_buffers = shared_memory(sizeof(uint32_t) * LARGE * 3);
	RUN(3, look_at_the_others, .modes = EVERY_MODE);
}

/* Only the last rank is behind, with a broadcast that the root can finish alone. */
static void hold_a_broadcast(tutti_group *world)
{
	tutti_future *hold = tutti_promise(world);
	uint32_t data[SMALL];

	payload_fill(data, SMALL, this_rank(), 0);
	tutti_release(tutti_broadcast(world, data, SMALL, TUTTI_U32, 0,
				      TUTTI_OPTIONS(.after = this_rank() == 3 ? hold : NULL)));
	tutti_future *barrier = tutti_barrier(world, NULL);
	CHECK_WORKS(world);
	CHECK_STATUS(tutti_wait(barrier, 30), TUTTI_PENDING);
	meet_driving(world);
	CHECK_OK(tutti_complete(hold, TUTTI_OK, NULL));
	CHECK_AWAIT(hold);
	CHECK_AWAIT(barrier);
	CHECK_PAYLOAD(data, SMALL, 0, 0);
}

Test(prior_work, one_ranks_pending_collective_holds_the_barrier_on_all)
{
	RUN(4, hold_a_broadcast, .modes = EVERY_MODE);
}

static void fail_before_a_barrier(tutti_group *world)
{
	tutti_future *never = tutti_promise(world);
	const tutti_options *doomed = TUTTI_OPTIONS(.after = never, .timeout_ms = 20);
	struct sum timed_out = sum_start(world, MEDIUM, 0, this_rank() == 1 ? doomed : NULL);
	tutti_future *invalid = tutti_broadcast(world, NULL, 1, TUTTI_U32, 0, NULL);

	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	CHECK_SUM_FAILS(timed_out, this_rank() == 1 ? TUTTI_TIMEOUT : TUTTI_ABORTED, "");
	CHECK_FAILS(invalid, TUTTI_INVALID, "");
	tutti_release(never);
}

Test(prior_work, a_barrier_succeeds_after_collectives_that_failed)
{
	RUN(3, fail_before_a_barrier, .modes = EVERY_MODE);
}

static void leave_other_work_pending(tutti_group *world)
{
	tutti_future *hold = tutti_promise(world);
	uint32_t x;

	tutti_future *recv = tutti_recv(world, &x, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL);
	tutti_future *barrier = tutti_barrier(world, NULL);
	struct sum later = sum_start(world, SMALL, 0, TUTTI_OPTIONS(.after = barrier));
	struct sum held = sum_start(world, SMALL, 1, TUTTI_OPTIONS(.after = hold));

	CHECK_AWAIT(barrier);
	CHECK_SUM(later);
	CHECK_OK(tutti_complete(hold, TUTTI_OK, NULL));
	CHECK_AWAIT(hold);
	CHECK_SUM(held);
	tutti_abort(recv);
	CHECK_FAILS(recv, TUTTI_ABORTED, "");
}

Test(prior_work, a_barrier_waits_neither_for_messages_nor_for_later_collectives)
{
	RUN(3, leave_other_work_pending, .modes = EVERY_MODE);
}
