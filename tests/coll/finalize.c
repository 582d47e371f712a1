/* Finalize drains what it should, aborts the rest, says goodbye and frees everything. */
#include "tests/harness.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

TestSuite(finalize, .timeout = 300);

static void count_call(tutti_future *future, void *calls)
{
	(void)future;
	++*(int *)calls;
}

/* Rank 0 is inside finalize, or about to be, before the others start. */
static void finalize_with_work_pending(void)
{
	tutti_group *world = join_world();
	uint32_t *message = payload_new(LARGE, this_rank(), 1);
	int calls = 0;

	gate_wait_driving(world, 0, this_rank() != 0);

	struct sum sum = sum_start(world, LARGE, 0, NULL);
	CHECK_OK(tutti_on_done(sum.future, count_call, &calls));
	tutti_release(sum.future);
	if (this_rank() == 0)
		tutti_release(tutti_send(world, message, LARGE, TUTTI_U32, 1, 0, NULL));
	gate_open(0);
	if (this_rank() == 1) {
		CHECK_AWAIT(tutti_recv(world, message, LARGE, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(message, LARGE, 0, 1);
	}
	CHECK_OK(tutti_finalize(world));
	CHECK_EQ(calls, 1);
	CHECK_PAYLOAD(sum.data, LARGE, SUM_OF_ALL, 0);
	free(sum.data);
	free(message);
}

Test(finalize, waits_for_collectives_and_sends_and_runs_their_callbacks)
{
	RUN(3, NULL, .raw = finalize_with_work_pending, .modes = EVERY_MODE);
}

static void finalize_with_endless_work(void)
{
	tutti_group *world = join_world();
	uint32_t x;
	tutti_future *endless[] = {
		tutti_recv(world, &x, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL),
		tutti_recv(world, &x, 0, TUTTI_U32, this_rank(), 0, NULL),
		tutti_timer(world, 3600000),
		tutti_promise(world),
	};
	int calls = 0;

	for (int i = 0; i < 4; i++) {
		CHECK_STATUS(tutti_test(endless[i]), TUTTI_PENDING);
		CHECK_OK(tutti_on_done(endless[i], count_call, &calls));
	}
	CHECK_OK(tutti_finalize(world));
	CHECK_EQ(calls, 4);
	for (int i = 0; i < 4; i++) {
		CHECK_STATUS(tutti_test(endless[i]), TUTTI_ABORTED);
		CHECK_CONTAINS(tutti_future_error(endless[i]), "finaliz");
		tutti_abort(endless[i]);
		CHECK_FAILS(endless[i], TUTTI_ABORTED, "finaliz");
	}
}

Test(finalize, aborts_other_work_and_leaves_its_futures_readable)
{
	RUN(2, NULL, .raw = finalize_with_endless_work, .modes = EVERY_MODE);
}

static void finalize_beside_a_stopped_peer(void)
{
	tutti_group *world = join_world();

	CHECK_WORKS(world);
	meet_driving(world);
	if (this_rank() == 1) {
		stop_rank(1);
		CHECK_OK(tutti_finalize(world));
		return;
	}
	wait_until_stopped(1);

	struct sum sum = sum_start(world, LARGE, 0, TUTTI_OPTIONS(.timeout_ms = 50));
	tutti_test(sum.future);
	CHECK_OK(tutti_finalize(world));
	CHECK_SUM_FAILS(sum, TUTTI_TIMEOUT, "rank 1");
	continue_rank(1);
}

Test(finalize, waits_for_a_stopped_peer_only_until_the_deadline)
{
	RUN(2, NULL, .raw = finalize_beside_a_stopped_peer,
	    .modes = full_run() ? EVERY_MODE : BOTH_TRANSPORTS);
}

static void send_and_leave(void)
{
	tutti_group *world = join_world();
	uint32_t data[SMALL];

	payload_fill(data, SMALL, this_rank(), 0);
	if (this_rank() == 0) {
		CHECK_AWAIT(tutti_send(world, data, SMALL, TUTTI_U32, 1, 0, NULL));
		CHECK_AWAIT(tutti_broadcast(world, data, SMALL, TUTTI_U32, 0, NULL));
	} else {
		gate_wait_driving(world, 0, 1);
		CHECK_AWAIT(tutti_broadcast(world, data, SMALL, TUTTI_U32, 0, NULL));
		CHECK_PAYLOAD(data, SMALL, 0, 0);
		payload_fill(data, SMALL, POISON, 0);
		CHECK_AWAIT(tutti_recv(world, data, SMALL, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(data, SMALL, 0, 0);
		CHECK_FAILS(tutti_recv(world, data, SMALL, TUTTI_U32, 0, 0, NULL), TUTTI_PEER_LOST,
			    "finalized");
	}
	CHECK_OK(tutti_finalize(world));
	gate_open(0);
}

Test(finalize, what_a_rank_sent_is_delivered_after_it_has_left)
{
	RUN(2, NULL, .raw = send_and_leave, .modes = EVERY_MODE);
}

static void leave_in_turn(void)
{
	capture_stderr();

	tutti_group *world = join_world();
	CHECK_WORKS(world);
	gate_wait_driving(world, 0, this_rank());
	if (this_rank() > 0)
		CHECK_FAILS(tutti_recv(world, NULL, 0, TUTTI_U8, this_rank() - 1, 0, NULL),
			    TUTTI_PEER_LOST, "finalized");
	CHECK_OK(tutti_finalize(world));
	gate_open(0);

	const char *said = captured_stderr();
	CHECK_THAT(!said[0], "it wrote: %s", said);
}

Test(finalize, no_peer_takes_a_goodbye_for_a_loss)
{
	RUN(4, NULL, .raw = leave_in_turn, .modes = EVERY_MODE);
}

static void forget_futures(void)
{
	tutti_group *world = join_world();
	tutti_future *first = tutti_barrier(world, TUTTI_OPTIONS(.name = "first-forgotten"));
	tutti_future *second = tutti_barrier(world, TUTTI_OPTIONS(.name = "second-forgotten"));
	tutti_future *tested = tutti_barrier(world, TUTTI_OPTIONS(.name = "not-this"));

	tutti_release(tutti_barrier(world, TUTTI_OPTIONS(.name = "not-this")));
	CHECK_OK(tutti_wait(tested, TUTTI_FOREVER));
	capture_stderr();
	CHECK_OK(tutti_finalize(world));

	const char *said = captured_stderr();
	CHECK_CONTAINS(said, "first-forgotten");
	CHECK_CONTAINS(said, "second-forgotten");
	CHECK(!strstr(said, "not-this") && strchr(said, '\n') == strrchr(said, '\n'));
	CHECK_AWAIT(first);
	CHECK_AWAIT(second);
	CHECK_AWAIT(tested);
}

Test(finalize, one_warning_lists_the_futures_that_nobody_looked_at)
{
	RUN(2, NULL, .raw = forget_futures);
}

static void finalize_a_subgroup(tutti_group *world)
{
	tutti_group *group;

	CHECK_AWAIT(tutti_group_create(world, (const int[]){1, 0}, 2, &group, NULL));
	CHECK_STATUS(tutti_finalize(group), TUTTI_INVALID);
	CHECK_WORKS(group);
}

Test(finalize, refuses_a_subgroup_and_frees_it_with_the_world)
{
	RUN(2, finalize_a_subgroup);
}

static void live_once(void)
{
	tutti_group *world = join_world();

	CHECK(tutti_alloc(world, 100000));
	CHECK(tutti_runtime_fd(tutti_group_runtime(world)) >= 0);
	CHECK_WORKS(world);
	CHECK_OK(tutti_finalize(world));
}

/* The ranks do not meet between lives, so one may knock while another is still leaving. */
static void live_many_times(void)
{
	int descriptors = process_descriptors(""), threads = process_threads();
	int shared = process_mappings("s 0"), lives = full_run() ? 300 : 20;

	live_once(); /* the C library keeps an arena and a stack for the next thread */
	int mappings = process_mappings("");
	for (int life = 0; life < lives; life++)
		live_once();
	CHECK_EQ(process_descriptors(""), descriptors);
	CHECK_EQ(process_mappings("s 0"), shared);
	CHECK(process_mappings("") < mappings + lives);
	while (process_threads() != threads) /* a joined thread is listed a moment longer */
		sched_yield();
}

Test(finalize, many_lives_in_one_process_leak_no_descriptor_thread_or_mapping)
{
	RUN(1, NULL, .raw = live_many_times);
	RUN(3, NULL, .raw = live_many_times, .modes = EVERY_MODE);
}

static void rearm(tutti_future *done, void *world)
{
	tutti_future *inputs[] = {tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL)};
	tutti_future *next = tutti_any(world, inputs, 1);

	(void)done;
	tutti_on_done(next, rearm, world); /* refused in the end */
	tutti_release(inputs[0]);
	tutti_release(next);
}

static void rearm_for_ever(tutti_group *world)
{
	rearm(NULL, world);
}

Test(finalize, ends_although_a_callback_keeps_rearming)
{
	RUN(2, rearm_for_ever, .modes = BOTH_PROGRESS);
}
