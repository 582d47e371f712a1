/* Receives that are posted before their messages, and are deferred until somebody waits or polls.
 * With TUTTI_PROGRESS=caller nobody polls unasked, so the order of the calls decides what happens.
 */
#include "coll/run/run.h"
#include "tests/harness.h"

#include <unistd.h>

TestSuite(deferred, .timeout = 120);

enum {
	MODES = MODE_SHM | MODE_CALLER,
	MANY = 200 /* more than can be deferred at once */
};

static void settle(tutti_group *world)
{
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet_driving(world);
	CHECK_AWAIT(tutti_timer(world, 1));
	meet();
}

static tutti_future *recv_one(tutti_group *group, int32_t *value, uint64_t tag)
{
	return tutti_recv(group, value, 1, TUTTI_I32, 1 - this_rank(), tag, NULL);
}

static void send_one(tutti_group *group, int32_t value, uint64_t tag)
{
	CHECK_AWAIT(tutti_send(group, &value, 1, TUTTI_I32, 1 - this_rank(), tag, NULL));
}

static void exchange_halos(tutti_group *world)
{
	int32_t got[2][4] = {{0}};
	char dump[4096];

	settle(world);

	tutti_future *first = tutti_recv(world, got[0], 4, TUTTI_I32, 1 - this_rank(), 7,
					 TUTTI_OPTIONS(.name = "left"));
	tutti_future *second = recv_one(world, got[1], 8);
	meet();
	send_one(world, 80, 8);
	send_one(world, 70, 7);
	meet();
	CHECK_OK(tutti_wait(first, TUTTI_FOREVER));
	CHECK(!op_of(first) && !op_of(second));
	CHECK(got[0][0] == 70 && got[1][0] == 80);
	CHECK_EQ(tutti_future_count(first), 1);
	CHECK_EQ(tutti_future_source(first), 1 - this_rank());
	CHECK_CONTAINS(tutti_future_name(first), "left");
	CHECK_AWAIT(first);
	CHECK_AWAIT(second);
	tutti_dump(world, dump, sizeof(dump));
	CHECK_CONTAINS(dump, "'left'");
	CHECK_CONTAINS(dump, "with tag 8");
}

Test(deferred, a_halo_exchange_starts_no_operation)
{
	RUN(2, exchange_halos, .modes = MODES);
}

/* Every third receive takes any source, and so is never deferred. */
static void keep_order(tutti_group *world)
{
	tutti_group *other = NULL;
	int32_t got[MANY], apart = -1;
	tutti_future *futures[MANY];

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &other, NULL));
	for (int any = 0; any < 2; any++) {
		settle(world);

		tutti_future *in_other = recv_one(other, &apart, 0);
		for (int i = 0; i < MANY; i++)
			futures[i] = any && i % 3 == 2 ? tutti_recv(world, &got[i], 1, TUTTI_I32,
								    TUTTI_ANY_SOURCE, 0, NULL)
						       : recv_one(world, &got[i], 0);
		meet();
		for (int i = 0; i < MANY; i++)
			send_one(world, i, 0);
		send_one(other, 1000 + any, 0);
		for (int i = MANY; i-- > 0;) {
			CHECK_AWAIT(futures[i]);
			CHECK_EQ(got[i], i);
		}
		CHECK_AWAIT(in_other);
		CHECK_EQ(apart, 1000 + any);
	}
	tutti_group_release(other);
}

Test(deferred, messages_match_in_the_order_of_posting_and_within_their_group)
{
	RUN(2, keep_order, .modes = MODE_SHM | BOTH_PROGRESS);
}

static void observe_and_abort(tutti_group *world)
{
	tutti_counters counters = {.size = sizeof(counters)};
	int32_t got = 0;

	settle(world);

	tutti_future *future = recv_one(world, &got, 1);
	CHECK(!op_of(future));
	CHECK_EQ(tutti_pending(world, &got, sizeof(got)), 1);
	tutti_abort(future);
	CHECK_FAILS(future, TUTTI_ABORTED, "recv from rank");

	future = recv_one(world, &got, 1);
	CHECK_OK(tutti_counters_read(world, &counters));
	CHECK_EQ(counters.pending, 1);
	tutti_abort(future);
	CHECK_FAILS(future, TUTTI_ABORTED, "");

	future = tutti_recv(world, &got, 1, TUTTI_I32, 1 - this_rank(), 1,
			    TUTTI_OPTIONS(.name = "late"));

	const char *name = tutti_future_name(future);
	meet();
	send_one(world, 5, 1);
	meet();
	tutti_abort(future);
	CHECK_CONTAINS(name, "late");

	/* The abort finds the message, and either the receive has it or the next one does. */
	if (tutti_await(future) != TUTTI_OK)
		CHECK_AWAIT(recv_one(world, &got, 1));
	CHECK_EQ(got, 5);
}

Test(deferred, it_counts_as_pending_and_an_abort_loses_no_message)
{
	RUN(2, observe_and_abort, .modes = MODES);
}

static void fail_like_any_other(tutti_group *world)
{
	int32_t got = 0, two[2] = {1, 2};

	settle(world);

	tutti_future *small = recv_one(world, &got, 1), *orphan = recv_one(world, &got, 2);
	meet();
	tutti_await(tutti_send(world, two, 2, TUTTI_I32, 1 - this_rank(), 1, NULL));
	meet();
	CHECK(tutti_await(small) != TUTTI_OK && got == 0);
	tutti_abort(orphan);
	tutti_release(orphan);
	settle(world);
	orphan = recv_one(world, &got, 2);
	meet();
	if (this_rank() == 1)
		kill_rank(1);
	CHECK_FAILS(orphan, TUTTI_PEER_LOST, "rank 1");
}

Test(deferred, a_message_that_is_too_large_or_a_lost_peer_fails_it)
{
	RUN(2, fail_like_any_other, .modes = MODES);
}

static void leave_it_to_finalize(void)
{
	static int32_t got;
	tutti_group *world = join_world(), *other = NULL;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &other, NULL));
	settle(world);

	tutti_future *future = recv_one(other, &got, 1);
	tutti_release(recv_one(world, &got, 2));
	tutti_group_release(other);
	meet();
	CHECK_OK(tutti_finalize(world));
	CHECK(tutti_await(future) != TUTTI_OK);
}

Test(deferred, it_outlives_its_group_and_finalize_ends_it)
{
	RUN(2, NULL, .raw = leave_it_to_finalize, .modes = MODE_SHM | BOTH_PROGRESS);
}

static void go_away(tutti_group *world)
{
	static _Atomic int32_t got;

	settle(world);

	tutti_future *future = recv_one(world, (int32_t *)&got, 1);
	meet();
	send_one(world, 9, 1);
	while (got != 9)
		sched_yield();
	CHECK_AWAIT(future);
}

Test(deferred, the_progress_thread_finishes_it_if_nobody_waits)
{
	RUN(2, go_away, .modes = MODE_SHM | MODE_THREAD);
}

static void follow_a_promise(tutti_group *world)
{
	int32_t got[2] = {0};

	settle(world);

	tutti_future *promise = tutti_promise(world);
	tutti_future *gated = tutti_recv(world, &got[1], 1, TUTTI_I32, 1 - this_rank(), 1,
					 TUTTI_OPTIONS(.after = promise));
	tutti_future *plain = recv_one(world, &got[0], 1);
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	meet();
	send_one(world, 1, 1);
	send_one(world, 2, 1);
	CHECK_AWAIT(gated);
	CHECK_AWAIT(plain);
	CHECK_AWAIT(promise);
	CHECK(got[0] == 1 && got[1] == 2);
}

Test(deferred, a_receive_that_starts_later_does_not_overtake_it)
{
	RUN(2, follow_a_promise, .modes = MODES);
}

/* A receive is always deferred, and every wait finds its message in the link. */
static void receive_a_stream(tutti_group *world)
{
	int32_t got[2];
	tutti_future *futures[2], *timer;

	settle(world);
	if (this_rank() == 0) {
		gate_wait(0, 1);
		for (int i = 0; i <= MANY; i++)
			send_one(world, i, 1);
		gate_open(1);
		gate_wait(2, 1);
		return;
	}
	timer = tutti_timer(world, 1);
	futures[0] = recv_one(world, &got[0], 1);
	gate_open(0);
	gate_wait(1, 1);
	usleep(5000);
	for (int i = 1; i <= MANY; i++) {
		futures[i % 2] = recv_one(world, &got[i % 2], 1);
		CHECK_AWAIT(futures[!(i % 2)]);
		CHECK_EQ(got[!(i % 2)], i - 1);
	}
	CHECK(!future_pending(timer));
	CHECK_AWAIT(timer);
	CHECK_AWAIT(futures[MANY % 2]);
	gate_open(2);
}

Test(deferred, a_stream_of_them_does_not_keep_timers_from_firing)
{
	RUN(2, receive_a_stream, .modes = MODES);
}
