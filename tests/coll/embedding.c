/* The runtime inside a program's own event loop. That loop sleeps without a limit and dispatches
 * once for each wake, so a signal that the descriptor fails to give hangs the test. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

TestSuite(embedding, .timeout = 300);

static bool edge_triggered;
static void (*scenario)(tutti_group *world);

static struct {
	tutti_runtime *runtime;
	int fd, epoll;
	pthread_t thread;
	int calls, reported; /* callbacks that have run, and that dispatch has counted */
} embedder;

static bool sleep_in_embedder(int ms)
{
	if (edge_triggered)
		return epoll_wait(embedder.epoll, &(struct epoll_event){0}, 1, ms) > 0;
	return poll(&(struct pollfd){.fd = embedder.fd, .events = POLLIN}, 1, ms) > 0;
}

static void run_until(int calls)
{
	while (embedder.calls < calls)
		if (sleep_in_embedder(-1))
			embedder.reported += tutti_runtime_dispatch(embedder.runtime);
	CHECK_EQ(embedder.reported, embedder.calls);
}

static void count_call(tutti_future *future, void *unused)
{
	(void)future;
	(void)unused;
	CHECK(pthread_equal(pthread_self(), embedder.thread));
	embedder.calls++;
}

static tutti_future *watched(tutti_future *future)
{
	CHECK_OK(tutti_on_done(future, count_call, NULL));
	return future;
}

/* Returns the future once the application's loop has seen it end. */
static tutti_future *dispatched(tutti_future *future)
{
	int calls = embedder.calls;

	watched(future);
	run_until(calls + 1);
	return future;
}

static void embed(tutti_group *world)
{
	struct epoll_event edge = {.events = EPOLLIN | EPOLLET};

	embedder.runtime = tutti_group_runtime(world);
	embedder.fd = tutti_runtime_fd(embedder.runtime);
	embedder.thread = pthread_self();
	embedder.epoll = epoll_create1(0);
	CHECK_EQ(tutti_runtime_fd(embedder.runtime), embedder.fd);
	CHECK_EQ(epoll_ctl(embedder.epoll, EPOLL_CTL_ADD, embedder.fd, &edge), 0);
	scenario(world);
}

static void run_embedded(int ranks, void (*body)(tutti_group *world))
{
	unsigned modes = ranks > 1 ? EVERY_MODE : BOTH_LOOPS | BOTH_PROGRESS;

	scenario = body;
	RUN(ranks, embed, .modes = modes);
	edge_triggered = true;
	RUN(ranks, embed, .modes = modes);
}

static void communicate(tutti_group *world)
{
	struct sum sums[30];

	for (size_t i = 0; i < 100; i++) {
		struct sum sum = sum_start(world, i ? SMALL : LARGE, i, NULL);

		dispatched(sum.future);
		CHECK_SUM(sum);
	}
	for (size_t i = 0; i < LENGTH(sums); i++) {
		sums[i] = sum_start(world, MEDIUM, i, NULL);
		watched(sums[i].future);
	}
	run_until(embedder.calls + (int)LENGTH(sums));
	for (size_t i = 0; i < LENGTH(sums); i++)
		CHECK_SUM(sums[i]);
}

Test(embedding, the_descriptor_drives_collectives)
{
	run_embedded(3, communicate);
}

static void keep_time(tutti_group *world)
{
	tutti_future *distant = tutti_timer(world, 3600000);
	int64_t start = now_ms();

	CHECK_AWAIT(dispatched(tutti_timer(world, 0)));
	CHECK_AWAIT(dispatched(tutti_timer(world, 15)));
	CHECK_FAILS(dispatched(tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0,
					  TUTTI_OPTIONS(.timeout_ms = 15))),
		    TUTTI_TIMEOUT, "");
	CHECK(now_ms() - start >= 30);
	if (this_rank() == 0)
		CHECK_FAILS(dispatched(tutti_barrier(world, TUTTI_OPTIONS(.timeout_ms = 15))),
			    TUTTI_TIMEOUT, "rank 1");
	meet();
	tutti_release(distant);
}

Test(embedding, the_descriptor_covers_timers_and_deadlines)
{
	run_embedded(2, keep_time);
}

static void end_work_outside_dispatch(tutti_group *world)
{
	tutti_future *aborted = watched(tutti_promise(world));

	tutti_abort(aborted);
	run_until(1);
	CHECK_FAILS(dispatched(aborted), TUTTI_ABORTED, "");
	CHECK_FAILS(dispatched(tutti_broadcast(world, NULL, 1, TUTTI_U8, 0, NULL)), TUTTI_INVALID,
		    "");
	for (int i = 0; i < 2000; i++) /* more than one dispatch takes */
		tutti_release(watched(tutti_barrier(world, NULL)));
	run_until(2003);
}

Test(embedding, the_descriptor_shows_callbacks_that_became_due_outside_dispatch)
{
	run_embedded(1, end_work_outside_dispatch);
}

static void *post_from_aside(void *world)
{
	for (int i = 0; i < 20; i++) {
		gate_wait(this_rank(), i + 1);
		tutti_release(watched(i % 2 ? tutti_timer(world, 1) : tutti_barrier(world, NULL)));
	}
	return NULL;
}

static void sleep_while_another_thread_posts(tutti_group *world)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, post_from_aside, world), 0);
	for (int i = 0; i < 20; i++) {
		gate_open(this_rank());
		run_until(i + 1);
	}
	pthread_join(thread, NULL);
}

Test(embedding, work_that_another_thread_posts_wakes_the_loop)
{
	run_embedded(2, sleep_while_another_thread_posts);
}

static void mix_waits_with_the_loop(tutti_group *world)
{
	for (size_t i = 0; i < 20; i++) {
		tutti_future *timer = tutti_timer(world, 2);

		CHECK_WORKS(world);

		struct sum sum = sum_start(world, MEDIUM, i, NULL);
		tutti_test(sum.future);
		tutti_wait(timer, 1);
		dispatched(sum.future);
		CHECK_SUM(sum);
		CHECK_AWAIT(dispatched(timer));
	}
}

Test(embedding, the_descriptor_still_works_after_a_wait_or_a_test)
{
	run_embedded(2, mix_waits_with_the_loop);
}

static tutti_future *do_nothing(tutti_future *first, void *unused)
{
	(void)first;
	(void)unused;
	return NULL;
}

static void wait_for_a_chain(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 20);

	CHECK_AWAIT(tutti_then(timer, do_nothing, NULL));
	CHECK_AWAIT(timer);
}

Test(embedding, a_wait_runs_the_callbacks_that_become_due_while_it_sleeps)
{
	run_embedded(1, wait_for_a_chain);
}

static void *await_aside(void *future)
{
	CHECK_AWAIT(future);
	return NULL;
}

static void embedder_beside_a_waiter(tutti_group *world)
{
	tutti_future *end = tutti_promise(world);
	pthread_t thread;

	tutti_runtime_confine_callbacks(embedder.runtime, true);
	CHECK_EQ(pthread_create(&thread, NULL, await_aside, tutti_retain(end)), 0);
	for (int i = 0; i < 20; i++) {
		CHECK_AWAIT(dispatched(tutti_timer(world, 1)));
		CHECK_AWAIT(dispatched(tutti_barrier(world, NULL)));
	}
	CHECK_OK(tutti_complete(end, TUTTI_OK, NULL));
	pthread_join(thread, NULL);
	tutti_release(end);
}

Test(embedding, the_descriptor_shows_what_another_threads_wait_has_finished)
{
	run_embedded(2, embedder_beside_a_waiter);
}

static void go_quiet(tutti_group *world)
{
	CHECK_AWAIT(dispatched(tutti_barrier(world, NULL)));
	for (int wakes = 0; sleep_in_embedder(30); wakes++) {
		CHECK_THAT(wakes < 10000, "the descriptor stays readable with nothing to do");
		CHECK_EQ(tutti_runtime_dispatch(embedder.runtime), 0);
	}
	meet();
}

Test(embedding, the_descriptor_goes_quiet_when_there_is_no_work)
{
	run_embedded(2, go_quiet);
}
