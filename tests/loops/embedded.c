/* What holds inside every kind of event loop. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/loops/embedders.h"
#include "tests/payload.h"

#include <pthread.h>
#include <stdlib.h>

TestSuite(embedded, .timeout = 300);

static const struct embedder *embedder;
static void (*scenario)(void);
static bool scenario_joins;

/* Of one rank. */
static tutti_group *world;
static tutti_runtime *runtime;
static pthread_t loop_thread;
static int calls;

static void count_call(tutti_future *future, void *unused)
{
	(void)future, (void)unused;
	CHECK(pthread_equal(pthread_self(), loop_thread));
	calls++;
}

static tutti_future *counted(tutti_future *future)
{
	CHECK_OK(tutti_on_done(future, count_call, NULL));
	return future;
}

static void run_in_embedder(void)
{
	loop_thread = pthread_self();
	embedder->open();
	if (!scenario_joins) {
		world = join_world();
		embedder->attach(runtime = tutti_group_runtime(world));
	}
	scenario();
	CHECK_OK(tutti_finalize(world));
	embedder->close();
}

static void run_in_embedders(int ranks, void (*body)(void), unsigned modes)
{
	static const struct embedder *const embedders[] = {
		&embedder_libuv,      &embedder_libevent, &embedder_glib, &embedder_poll,
		&embedder_epoll_edge, &embedder_epoll,    &embedder_uring};

	scenario = body;
	for (size_t i = 0; i < LENGTH(embedders); i++) {
		embedder = embedders[i];
		if (embedder == &embedder_uring && !uring_is_available())
			cr_skip_test("all other loops pass, and this machine refuses io_uring");

		const char *problem = try_job(
			&(struct job){.ranks = ranks, .raw = run_in_embedder, .modes = modes});
		cr_assert(!problem, "%s\ninside %s", problem, embedder->name);
	}
}

#define LOCAL_MODES (BOTH_LOOPS | BOTH_PROGRESS)

static struct sum link_in_hand;

static void extend_chain(tutti_future *previous, void *unused)
{
	if (previous) {
		count_call(previous, unused);
		CHECK_SUM(link_in_hand);
	}
	if (calls == 40)
		return;
	link_in_hand = sum_start(world, calls % 20 ? SMALL : 8 * MEDIUM, (size_t)calls, NULL);
	CHECK_OK(tutti_on_done(link_in_hand.future, extend_chain, NULL));
}

static void chain(void)
{
	extend_chain(NULL, NULL);
	embedder->run();
	CHECK_EQ(calls, 40);
}

Test(embedded, a_chain_of_collectives_runs_on_the_loops_thread_to_its_end)
{
	run_in_embedders(2, chain, EVERY_MODE);
}

static void miss_deadlines(void)
{
	const tutti_options *briefly = TUTTI_OPTIONS(.timeout_ms = 10);
	int64_t start = now_ms();
	tutti_future *late = this_rank() == 0 ? tutti_barrier(world, briefly)
					      : tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, briefly);

	counted(late);
	embedder->run();
	CHECK_EQ(calls, 1);
	CHECK(now_ms() - start >= 10);
	CHECK_FAILS(late, TUTTI_TIMEOUT, "");
	meet();
}

Test(embedded, deadlines_fire)
{
	run_in_embedders(2, miss_deadlines, LOCAL_MODES);
}

static void post_a_timer(void)
{
	tutti_release(counted(tutti_timer(world, 2)));
}

static void live_with_the_work(void)
{
	embedder->run(); /* with nothing to do */

	tutti_future *unwatched = tutti_timer(world, 2);
	embedder->run();
	CHECK_OK(tutti_wait(unwatched, 0));

	counted(unwatched); /* nothing is pending but the callback */
	embedder->run();
	CHECK_EQ(calls, 1);
	tutti_release(unwatched);

	embedder->soon(post_a_timer);
	embedder->run();
	CHECK_EQ(calls, 2);

	tutti_future *distant = tutti_timer(world, TUTTI_FOREVER);
	tutti_abort(distant);
	embedder->run();
	tutti_release(distant);

	CHECK_AWAIT(tutti_timer(world, 1));
	embedder->run();
}

Test(embedded, the_loop_lives_exactly_while_work_is_pending)
{
	run_in_embedders(1, live_with_the_work, LOCAL_MODES);
}

static tutti_future *anchor;

static void *work_aside(void *unused)
{
	for (int i = 0; i < 10; i++) {
		tutti_future *timer = tutti_timer(world, 1);

		/* Without an adapter, a wait would run the callback itself. */
		if (embedder->adapted)
			CHECK_AWAIT(counted(timer));
		else
			tutti_release(counted(timer));
	}

	/* The last work ends inside this thread's wait. */
	tutti_future *last = tutti_timer(world, 5);
	CHECK_OK(tutti_complete(anchor, TUTTI_OK, NULL));
	tutti_runtime_confine_callbacks(runtime, !embedder->adapted);
	CHECK_AWAIT(last);
	return unused;
}

static void share_with_a_thread(void)
{
	pthread_t thread;

	anchor = tutti_promise(world);
	CHECK_EQ(pthread_create(&thread, NULL, work_aside, NULL), 0);
	embedder->run();
	CHECK_EQ(calls, 10);
	CHECK(!tutti_runtime_busy(runtime));
	pthread_join(thread, NULL);
	tutti_release(anchor);
}

Test(embedded, another_thread_may_start_and_end_the_work)
{
	run_in_embedders(1, share_with_a_thread, LOCAL_MODES);
}

static int turns;

/* Keeps the loop alive until the first callback. */
static void count_turns(void)
{
	turns++;
	if (!calls)
		embedder->soon(count_turns);
}

static void *post_aside(void *unused)
{
	post_a_timer();
	return unused;
}

static void post_from_a_thread(void)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, post_aside, NULL), 0);
	pthread_join(thread, NULL);
}

static void post_and_keep_turning(void)
{
	post_from_a_thread();
	count_turns();
}

static void wake_an_idle_runtime(void)
{
	embedder->soon(post_and_keep_turning);
	embedder->run();
	CHECK_EQ(calls, 1);

	post_from_a_thread();
	tutti_runtime_dispatch(runtime); /* as the guide says, for a loop that has ended */
	embedder->run();
	CHECK_EQ(calls, 2);
}

Test(embedded, an_idle_runtime_is_still_watched)
{
	run_in_embedders(1, wake_an_idle_runtime, BOTH_PROGRESS);
}

static atomic_int called_anywhere;

static void note_call(tutti_future *future, void *unused)
{
	(void)future, (void)unused;
	called_anywhere++;
	gate_open(1);
}

static void detach_now(tutti_future *future, void *unused)
{
	count_call(future, unused);
	embedder->detach(runtime);
}

/* Rank 1 holds the sum up until rank 0's loop has ended without it. */
static void leave_early(void)
{
	if (this_rank() == 1) {
		gate_wait(0, 1);
		CHECK_SUM(sum_start(world, MEDIUM, 0, NULL));
		return;
	}

	struct sum sum = sum_start(world, MEDIUM, 0, NULL);
	tutti_future *timer = tutti_timer(world, 1);
	CHECK_OK(tutti_on_done(sum.future, note_call, NULL));
	CHECK_OK(tutti_on_done(timer, detach_now, NULL));
	embedder->run();
	CHECK_EQ(calls, 1);
	CHECK(tutti_runtime_busy(runtime));
	gate_open(0);
	if (in_mode(MODE_THREAD))
		gate_wait(1, 1); /* the progress thread has the callbacks again */
	CHECK_SUM(sum);
	CHECK_EQ(called_anywhere, 1);
	tutti_release(timer);

	/* Work from before an attach counts too. */
	anchor = counted(tutti_promise(world));
	embedder->attach(runtime);
	embedder->detach(runtime);
	embedder->run();
	embedder->attach(runtime);
	timer = tutti_timer(world, 1);
	tutti_abort(anchor);
	embedder->run();
	CHECK_EQ(calls, 2);
	CHECK_OK(tutti_wait(timer, 0));
	tutti_release(timer);
	tutti_release(anchor);
}

Test(embedded, detaching_leaves_pending_work_to_go_on)
{
	run_in_embedders(2, leave_early, LOCAL_MODES);
}

static void finalize_early(void)
{
	tutti_release(counted(tutti_barrier(world, NULL)));
	tutti_release(counted(tutti_timer(world, TUTTI_FOREVER)));
}

Test(embedded, finalize_takes_the_runtime_out_of_the_loop)
{
	run_in_embedders(2, finalize_early, BOTH_PROGRESS);
}

static void let_rank_1_come(void)
{
	gate_open(0);
}

static void let_rank_1_finish(void)
{
	gate_open(1);
}

static void leave(tutti_future *init, void *unused)
{
	count_call(init, unused);
	CHECK_OK(tutti_test(init));
	tutti_release(counted(tutti_barrier(world, NULL)));
	anchor = counted(tutti_finalize_start(world));
	embedder->soon(let_rank_1_finish);
}

/* Rank 1 takes each step only once rank 0's loop has had a turn while waiting for it. */
static void join_and_leave(void)
{
	if (this_rank() == 1) {
		gate_wait(0, 1);
		world = join_world();
		embedder->attach(runtime = tutti_group_runtime(world));
		gate_wait_driving(world, 1, 1);
		CHECK_AWAIT(tutti_barrier(world, NULL));
		return;
	}

	tutti_future *init = tutti_init_start(NULL, &world);
	embedder->attach(runtime = tutti_group_runtime(world));
	CHECK_OK(tutti_on_done(init, leave, NULL));
	tutti_release(init);
	embedder->soon(let_rank_1_come);
	embedder->run();
	CHECK_EQ(calls, 3);
	CHECK_AWAIT(anchor);
}

Test(embedded, init_and_finalize_do_not_block_the_loop)
{
	scenario_joins = true;
	run_in_embedders(2, join_and_leave, LOCAL_MODES);
}

/* At any speed of memory, the copy is the work of many dispatches. */
static void copy_much(void)
{
	enum {
		BYTES = 32 << 20
	};
	char *from = calloc(2, BYTES), *to = from + BYTES;

	CHECK(from);
	tutti_release(tutti_send(world, from, BYTES, TUTTI_U8, 0, 0, NULL));
	tutti_future *copy = counted(tutti_recv(world, to, BYTES, TUTTI_U8, 0, 0, NULL));
	embedder->soon(count_turns);
	embedder->run();
	CHECK_AWAIT(copy);
	CHECK_THAT(turns >= 4, "the loop had only %d turns", turns);
	free(from);
}

Test(embedded, a_large_operation_leaves_the_loop_its_turns)
{
	run_in_embedders(1, copy_much, MODE_CALLER);
}
