/* Frames of small collectives that a TCP link holds back for a batch must never wait for a caller
 * who has no reason to come back. */
#include "tests/harness.h"

enum {
	POSTS = 1000, /* more than one batch holds */
	DONE = 0      /* a gate */
};

static int64_t values[POSTS];
static tutti_future *futures[POSTS];

static void post_sums(tutti_group *world)
{
	for (int i = 0; i < POSTS; i++) {
		values[i] = i;
		futures[i] = tutti_allreduce(world, &values[i], &values[i], 1, TUTTI_I64, TUTTI_SUM,
					     NULL);
	}
}

static void await_all(int64_t factor)
{
	for (int i = 0; i < POSTS; i++) {
		CHECK_AWAIT(futures[i]);
		CHECK_EQ(values[i], factor * i);
	}
}

/* Rank 0 stays out of the library until rank 1 has everything. */
static void leave_it_to_rank_1(int64_t factor)
{
	if (this_rank() == 0)
		gate_wait(DONE, 1);
	await_all(factor);
	gate_open(DONE);
}

static void broadcast_and_go(tutti_group *world)
{
	CHECK_AWAIT(tutti_barrier(world, NULL));
	for (int i = 0; i < POSTS; i++) {
		values[i] = this_rank() == 0 ? i : -1;
		futures[i] = tutti_broadcast(world, &values[i], 1, TUTTI_I64, 0, NULL);
	}
	for (int i = 0; i < POSTS && this_rank() == 0; i++)
		while (tutti_test(futures[i]) == TUTTI_PENDING)
			continue;
	leave_it_to_rank_1(1);
}

Test(batching, what_is_done_has_been_sent)
{
	RUN(2, broadcast_and_go, .modes = MODE_TCP | BOTH_PROGRESS);
}

static void sum_and_go(tutti_group *world)
{
	CHECK_AWAIT(tutti_barrier(world, NULL));
	post_sums(world);
	leave_it_to_rank_1(2);
}

Test(batching, the_progress_thread_sends_what_a_caller_has_left)
{
	RUN(2, sum_and_go, .modes = MODE_TCP | MODE_THREAD | BOTH_LOOPS);
}

/* Rank 0 has every frame of rank 1 before it calls, so each of its sums ends inside the call. */
static void sum_late_and_go(tutti_group *world)
{
	tutti_link_counters link = {.size = sizeof(link)};

	CHECK_AWAIT(tutti_barrier(world, NULL));
	while (this_rank() == 0 && link.bytes_received < sizeof(values)) {
		CHECK_AWAIT(tutti_timer(world, 1));
		CHECK_OK(tutti_link_counters_read(world, 1, &link));
	}
	post_sums(world);
	leave_it_to_rank_1(2);
}

Test(batching, a_rank_that_is_behind_holds_nothing_back_for_good)
{
	RUN(2, sum_late_and_go, .modes = MODE_TCP | BOTH_PROGRESS);
}
