/* The forms of init and finalize that do not block. */
#include "tests/harness.h"
#include "tests/payload.h"

#include <poll.h>
#include <stdlib.h>

TestSuite(starting, .timeout = 300);

static void set_flag(tutti_future *future, void *flag)
{
	(void)future;
	*(bool *)flag = true;
}

/* As an event loop would: nothing but the descriptor and dispatch. */
static tutti_status dispatch_until(tutti_group *world, tutti_future *future)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	struct pollfd watch = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};
	bool done = false;

	tutti_runtime_confine_callbacks(runtime, true);
	CHECK_OK(tutti_on_done(future, set_flag, &done));
	while (!done)
		if (poll(&watch, 1, -1) > 0)
			tutti_runtime_dispatch(runtime);
	return tutti_await(future);
}

static void check_refuses_work(tutti_group *world, const char *why)
{
	tutti_group *made = world;
	bool flag = true;

	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_INVALID, why);
	CHECK_FAILS(tutti_agree(world, &flag, NULL), TUTTI_INVALID, why);
	CHECK_FAILS(tutti_group_shrink(world, &made, NULL), TUTTI_INVALID, why);
	CHECK(!made);
}

static void check_has_no_ranks(tutti_group *world)
{
	tutti_counters counters = {.size = sizeof(counters)};
	tutti_master *master;
	char text[256];

	check_refuses_work(world, "init has not succeeded");
	CHECK_EQ(tutti_rank(world), -1);
	CHECK_EQ(tutti_size(world), 0);
	CHECK(!tutti_alloc(world, 1));
	CHECK_CONTAINS(tutti_last_error(), "init has not succeeded");
	tutti_dump(world, text, sizeof(text));
	CHECK_CONTAINS(text, "init has not succeeded");
	CHECK_OK(tutti_counters_read(world, &counters));
	CHECK_STATUS(tutti_master_open(world, &master), TUTTI_INVALID);
}

static void live_in_a_loop(void)
{
	tutti_group *world;

	gate_wait(0, this_rank() != 0);

	tutti_future *init = tutti_init_start(NULL, &world);
	if (this_rank() == 0) {
		CHECK_STATUS(tutti_test(init), TUTTI_PENDING);
		check_has_no_ranks(world);
		gate_open(0);
	}
	CHECK_OK(dispatch_until(world, init));
	CHECK_EQ(tutti_rank(world), this_rank());

	bool called = false;
	uint32_t x;
	tutti_future *endless = tutti_recv(world, &x, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL);
	struct sum sum = sum_start(world, LARGE, 0, NULL);
	CHECK_OK(tutti_on_done(sum.future, set_flag, &called));
	CHECK_OK(dispatch_until(world, tutti_finalize_start(world)));
	CHECK(called);
	CHECK_AWAIT(sum.future);
	CHECK_PAYLOAD(sum.data, LARGE, SUM_OF_ALL, 0);
	CHECK_FAILS(endless, TUTTI_ABORTED, "as it finalized");
	check_refuses_work(world, "finalized");
	CHECK_AWAIT(tutti_finalize_start(world));
	CHECK_OK(tutti_finalize(world));
	free(sum.data);
}

Test(starting, a_world_lives_from_init_to_finalize_inside_an_event_loop)
{
	RUN(3, NULL, .raw = live_in_a_loop, .modes = EVERY_MODE);
}

static void only_test(void)
{
	tutti_group *world;
	tutti_future *future = tutti_init_start(NULL, &world);

	while (tutti_test(future) == TUTTI_PENDING)
		;
	CHECK_AWAIT(future);
	tutti_release(tutti_barrier(world, NULL));
	for (future = tutti_finalize_start(world); tutti_test(future) == TUTTI_PENDING;)
		;
	CHECK_AWAIT(future);
	CHECK_OK(tutti_finalize(world));
}

Test(starting, both_end_in_a_loop_that_only_tests)
{
	RUN(2, NULL, .raw = only_test, .modes = BOTH_PROGRESS);
}

static void join_alone(void)
{
	tutti_group *world;

	if (this_rank() != 0)
		return;

	tutti_future *init = tutti_init_start(TUTTI_CONFIG(.timeout_ms = 100), &world);
	CHECK_STATUS(dispatch_until(world, init), TUTTI_TIMEOUT);
	CHECK_CONTAINS(tutti_last_error(), "rank 1");
	check_has_no_ranks(world);
	CHECK_OK(tutti_finalize(world));

	init = tutti_init_start(NULL, &world);
	CHECK_STATUS(tutti_wait(init, 20), TUTTI_PENDING);
	tutti_abort(init);
	CHECK_FAILS(init, TUTTI_ABORTED, "init was aborted");
	CHECK_AWAIT(tutti_finalize_start(world));
	CHECK_OK(tutti_finalize(world));

	init = tutti_init_start(NULL, &world);
	CHECK_OK(tutti_finalize(world));
	CHECK_FAILS(init, TUTTI_ABORTED, "init was aborted");

	init = tutti_init_start(TUTTI_CONFIG(.rank = 7, .world_size = 2), &world);
	CHECK(!world);
	CHECK_FAILS(init, TUTTI_INVALID, "7");
}

Test(starting, an_init_can_time_out_be_aborted_or_be_refused)
{
	RUN(2, NULL, .raw = join_alone, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

static void give_up_draining(void)
{
	tutti_group *world = join_world();

	if (this_rank() == 0) {
		tutti_future *barrier = tutti_barrier(world, NULL);
		tutti_future *finalize = tutti_finalize_start(world);

		CHECK_STATUS(tutti_wait(finalize, 20), TUTTI_PENDING);
		CHECK_STATUS(tutti_test(barrier), TUTTI_PENDING);
		tutti_abort(finalize);
		CHECK_FAILS(finalize, TUTTI_ABORTED, "finalize was aborted");
		CHECK_OK(tutti_finalize(world));
		CHECK_FAILS(barrier, TUTTI_ABORTED, "as it finalized");
		gate_open(0);
		return;
	}
	gate_wait_driving(world, 0, 1);
	CHECK_OK(tutti_finalize(world));
}

Test(starting, aborting_a_finalize_gives_up_its_wait)
{
	RUN(2, NULL, .raw = give_up_draining, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}
