/* Where, when and how often callbacks run, and what they may do. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

TestSuite(callbacks, .timeout = 300);

static _Thread_local bool forbidden; /* this thread is in a call that may run no callback */
static atomic_int running;

static void count_call(tutti_future *future, void *calls)
{
	CHECK(!forbidden);
	CHECK_EQ(++running, 1);
	CHECK(tutti_test(future) != TUTTI_PENDING);
	sched_yield();
	++*(atomic_int *)calls;
	running--;
}

static void end_in_every_way(tutti_group *world)
{
	atomic_int calls[6] = {0};
	uint32_t x = 0, y;

	forbidden = true;
	tutti_future *futures[LENGTH(calls)] = {
		tutti_allreduce(world, &x, &x, 1, TUTTI_U32, TUTTI_SUM, NULL),
		tutti_allreduce(world, NULL, NULL, 1, TUTTI_U32, TUTTI_SUM, NULL),
		tutti_recv(world, &y, 1, TUTTI_U32, 0, 0, NULL),
		tutti_recv(world, &y, 0, TUTTI_U32, this_rank(), 1, TUTTI_OPTIONS(.timeout_ms = 5)),
		tutti_promise(world),
		tutti_timer(world, 1),
	};
	for (size_t i = 0; i < LENGTH(futures); i++)
		CHECK_OK(tutti_on_done(futures[i], count_call, &calls[i]));
	tutti_abort(futures[2]);
	tutti_abort(futures[2]);
	CHECK_OK(tutti_complete(futures[4], TUTTI_OK, NULL));
	for (size_t i = 0; i < LENGTH(futures); i++) {
		while (tutti_test(futures[i]) == TUTTI_PENDING)
			continue;
		CHECK_OK(tutti_on_done(futures[i], count_call, &calls[i]));
	}
	forbidden = false;
	for (size_t i = 0; i < LENGTH(futures); i++) {
		tutti_await(futures[i]);
		CHECK_EQ(calls[i], 2);
	}
	CHECK_WORKS(world);
	for (size_t i = 0; i < LENGTH(futures); i++)
		CHECK_EQ(calls[i], 2);
}

Test(callbacks, run_once_whatever_the_outcome_and_never_inside_a_call_that_cannot_block)
{
	RUN(2, end_in_every_way, .modes = EVERY_MODE);
}

static void *wait_with_callbacks(void *world)
{
	atomic_int calls = 0;

	for (int i = 0; i < 200; i++) {
		tutti_future *timer = tutti_timer(world, 0);

		forbidden = true;
		CHECK_OK(tutti_on_done(timer, count_call, &calls));
		forbidden = false;
		CHECK_AWAIT(timer);
		CHECK_EQ(calls, i + 1);
	}
	return NULL;
}

static void wait_in_many_threads(tutti_group *world)
{
	pthread_t threads[4];

	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, wait_with_callbacks, world), 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
		pthread_join(threads[i], NULL);
}

Test(callbacks, run_one_at_a_time_however_many_threads_wait)
{
	RUN(1, wait_in_many_threads, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

struct chain {
	tutti_group *world;
	tutti_future *end;
	uint32_t value;
	int links;
};

/* Nobody but the callback holds a reference to its future. */
static void add_link(tutti_future *last, void *arg)
{
	struct chain *chain = arg;

	CHECK_EQ(++running, 1);
	CHECK_OK(tutti_test(last));
	CHECK_EQ(chain->value, chain->links * job_size());
	if (++chain->links == 1000) {
		tutti_abort(chain->end);
	} else {
		chain->value = (uint32_t)chain->links;

		tutti_future *next = tutti_allreduce(chain->world, &chain->value, &chain->value, 1,
						     TUTTI_U32, TUTTI_SUM, NULL);
		CHECK_OK(tutti_on_done(next, add_link, chain));
		tutti_release(next);
	}
	running--;
}

static void run_a_chain(tutti_group *world)
{
	struct chain chain = {.world = world, .end = tutti_promise(world)};
	tutti_future *first = tutti_barrier(world, NULL);

	CHECK_OK(tutti_on_done(first, add_link, &chain));
	tutti_release(first);
	CHECK_STATUS(tutti_wait(chain.end, TUTTI_FOREVER), TUTTI_ABORTED);
	CHECK_EQ(chain.links, 1000);
	tutti_release(chain.end);
}

Test(callbacks, may_start_abort_and_release_work)
{
	RUN(1, run_a_chain, .modes = BOTH_PROGRESS);
	RUN(2, run_a_chain, .modes = EVERY_MODE);
}

static void try_to_block(tutti_future *done, void *world)
{
	tutti_future *never = tutti_promise(world);

	CHECK_STATUS(tutti_wait(never, TUTTI_FOREVER), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "callback");
	CHECK_STATUS(tutti_wait(never, 1), TUTTI_INVALID);
	CHECK_STATUS(tutti_wait(never, 0), TUTTI_PENDING);
	CHECK_STATUS(tutti_test(never), TUTTI_PENDING);
	CHECK_STATUS(tutti_await(never), TUTTI_INVALID);
	CHECK_OK(tutti_wait(done, TUTTI_FOREVER));
	CHECK_STATUS(tutti_finalize(world), TUTTI_INVALID);
	CHECK_EQ(tutti_runtime_dispatch(tutti_group_runtime(world)), 0);
	gate_open(0);
}

static void block_in_a_callback(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 1);

	CHECK_OK(tutti_on_done(timer, try_to_block, world));
	CHECK_OK(tutti_on_done(timer, try_to_block, world));
	CHECK_AWAIT(timer);
	CHECK_EQ(gate_count(0), 2);
}

Test(callbacks, may_neither_block_nor_finalize)
{
	RUN(1, block_in_a_callback, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

enum {
	HAS_BEGUN,
	MAY_END
};

static void stall(tutti_future *future, void *unused)
{
	(void)future;
	(void)unused;
	gate_open(HAS_BEGUN);
	gate_wait(MAY_END, 1);
}

static void *await_it(void *future)
{
	CHECK_AWAIT(future);
	CHECK_EQ(gate_count(MAY_END), 1);
	return NULL;
}

/* The callback may have the one thread that asks the kernel for events, so none are needed here. */
static void work_beside_a_callback(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 1);
	uint32_t sent = 7, got = 0;
	pthread_t thread;

	CHECK_OK(tutti_on_done(timer, stall, NULL));
	CHECK_EQ(pthread_create(&thread, NULL, await_it, timer), 0);
	gate_wait(HAS_BEGUN, 1);

	tutti_future *recv = tutti_recv(world, &got, 1, TUTTI_U32, 0, 0, NULL);
	CHECK_STATUS(tutti_wait(recv, 5), TUTTI_PENDING);
	tutti_release(tutti_send(world, &sent, 1, TUTTI_U32, 0, 0, NULL));
	while (tutti_test(recv) == TUTTI_PENDING)
		sched_yield();
	CHECK_AWAIT(recv);
	CHECK_EQ(got, sent);
	gate_open(MAY_END);
	pthread_join(thread, NULL);
}

Test(callbacks, run_under_no_lock_that_keeps_other_threads_out)
{
	RUN(1, work_beside_a_callback, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

static tutti_future *stall_as_next(tutti_future *first, void *unused)
{
	stall(first, unused);
	return NULL;
}

static void *await_abort(void *future)
{
	CHECK_FAILS(future, TUTTI_ABORTED, "");
	CHECK_EQ(gate_count(MAY_END), 1);
	return NULL;
}

/* Whoever has waited for it may free the argument of `next`. */
static void abort_a_running_step(tutti_group *world)
{
	tutti_future *first = tutti_timer(world, 0);
	tutti_future *then = tutti_then(first, stall_as_next, NULL);
	pthread_t threads[2];

	CHECK_EQ(pthread_create(&threads[0], NULL, await_abort, tutti_retain(then)), 0);
	gate_wait(HAS_BEGUN, 1);
	tutti_abort(then);
	CHECK_EQ(pthread_create(&threads[1], NULL, await_abort, then), 0);
	usleep(20000); /* time for a wait to return too early */
	gate_open(MAY_END);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	tutti_release(first);
}

Test(callbacks, a_wait_for_an_aborted_then_outlasts_its_running_step)
{
	RUN(1, abort_a_running_step, .modes = BOTH_PROGRESS);
}

static void confine(void)
{
	tutti_group *world = join_world();
	tutti_runtime *runtime = tutti_group_runtime(world);
	tutti_future *barrier = tutti_barrier(world, NULL);
	atomic_int calls = 0;

	tutti_runtime_confine_callbacks(runtime, true);
	CHECK_OK(tutti_on_done(barrier, count_call, &calls));
	CHECK_OK(tutti_wait(barrier, TUTTI_FOREVER));
	CHECK_AWAIT(tutti_timer(world, 10));
	CHECK_EQ(calls, 0);
	CHECK_EQ(tutti_runtime_dispatch(runtime), 1);
	CHECK_EQ(calls, 1);

	CHECK_OK(tutti_on_done(barrier, count_call, &calls));
	tutti_runtime_confine_callbacks(runtime, false);
	CHECK_OK(tutti_wait(barrier, TUTTI_FOREVER));
	CHECK_EQ(calls, 2);

	tutti_runtime_confine_callbacks(runtime, true);
	CHECK_OK(tutti_on_done(barrier, count_call, &calls));
	tutti_release(barrier);
	CHECK_OK(tutti_finalize(world));
	CHECK_EQ(calls, 3);
}

Test(callbacks, confined_ones_run_only_in_dispatch_and_finalize)
{
	RUN(2, NULL, .raw = confine, .modes = EVERY_MODE);
}
