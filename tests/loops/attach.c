/* The rules of attaching, and what concerns only one library. */
#include "tests/harness.h"

#include <pthread.h>
#include <tutti/glib.h>
#include <tutti/libuv.h>

TestSuite(attach, .timeout = 120);

static struct fake_loop {
	int refusal; /* an errno for start to give */
	int starts, stops, changes;
	bool alive;
} fake;

static void *fake_start(void *loop, tutti_runtime *runtime, int fd)
{
	CHECK(loop == &fake && runtime && fd >= 0);
	fake.starts++;
	errno = fake.refusal;
	return fake.refusal ? NULL : loop;
}

static void fake_keep_alive(void *state, bool busy)
{
	CHECK(state == &fake && busy != fake.alive);
	fake.alive = busy;
	fake.changes++;
}

static void fake_stop(void *state)
{
	CHECK(state == &fake);
	fake.stops++;
}

static const tutti_adapter adapter = {sizeof(adapter), fake_start, fake_keep_alive, fake_stop};

static void *meddle(void *runtime)
{
	CHECK_STATUS(tutti_runtime_detach(runtime), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "only the thread that attached");
	CHECK_EQ(tutti_runtime_dispatch(runtime), 0);
	return NULL;
}

static void do_nothing(tutti_future *future, void *unused)
{
	(void)future, (void)unused;
}

static void break_the_rules(tutti_group *world)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	pthread_t thread;

	CHECK_STATUS(tutti_runtime_attach(NULL, &adapter, &fake), TUTTI_INVALID);
	CHECK_STATUS(tutti_runtime_attach(runtime, NULL, &fake), TUTTI_INVALID);
	CHECK_STATUS(tutti_runtime_attach(runtime, &adapter, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_runtime_attach(runtime, TUTTI_ADAPTER(.start = fake_start), &fake),
		     TUTTI_INVALID);
	CHECK_STATUS(tutti_runtime_detach(NULL), TUTTI_INVALID);
	CHECK(!tutti_runtime_busy(NULL));
	CHECK_OK(tutti_runtime_detach(runtime));

	fake.refusal = EMFILE;
	CHECK_STATUS(tutti_runtime_attach(runtime, &adapter, &fake), TUTTI_SYSTEM);
	CHECK_CONTAINS(tutti_last_error(), "Too many open files");
	fake.refusal = 0;
	CHECK_OK(tutti_runtime_attach(runtime, &adapter, &fake));
	CHECK_STATUS(tutti_runtime_attach(runtime, &adapter, &fake), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "attached to a loop already");

	tutti_future *done = tutti_all(world, NULL, 0);
	CHECK_OK(tutti_on_done(done, do_nothing, NULL));
	CHECK_EQ(pthread_create(&thread, NULL, meddle, runtime), 0);
	pthread_join(thread, NULL);
	CHECK_EQ(tutti_runtime_dispatch(runtime), 1);
	tutti_release(done);

	CHECK_OK(tutti_runtime_detach(runtime));
	CHECK_OK(tutti_runtime_detach(runtime));
	CHECK(fake.starts == 2 && fake.stops == 1);
}

Test(attach, misuse_is_refused)
{
	RUN(1, break_the_rules, .modes = BOTH_PROGRESS);
}

static tutti_future *end_of_chain(tutti_future *first, void *unused)
{
	(void)first, (void)unused;
	CHECK(fake.alive);
	return NULL;
}

static void wait_on_the_loops_thread(tutti_group *world)
{
	CHECK_OK(tutti_runtime_attach(tutti_group_runtime(world), &adapter, &fake));
	CHECK_EQ(fake.changes, 0);

	tutti_future *timer = tutti_timer(world, 2);
	CHECK(fake.alive);
	CHECK_AWAIT(tutti_then(timer, end_of_chain, NULL));
	CHECK(!fake.alive);
	tutti_release(timer);
}

Test(attach, a_wait_on_the_loops_thread_runs_callbacks)
{
	RUN(1, wait_on_the_loops_thread, .modes = BOTH_PROGRESS);
}

static tutti_future *late_post;

static void *post_timer(void *world)
{
	late_post = tutti_timer(world, 2);
	return NULL;
}

/* As when a uv_queue_work request posts, and ends, just after the loop has polled. */
static void join_a_poster(uv_async_t *async)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, post_timer, async->data), 0);
	pthread_join(thread, NULL);
	uv_close((uv_handle_t *)async, NULL);
}

static void post_behind_the_poll(tutti_group *world)
{
	uv_async_t async = {.data = world};
	uv_loop_t loop;

	CHECK_EQ(uv_loop_init(&loop), 0);
	CHECK_OK(tutti_libuv_attach(tutti_group_runtime(world), &loop));
	CHECK_EQ(uv_async_init(&loop, &async, join_a_poster), 0);
	uv_async_send(&async);
	uv_run(&loop, UV_RUN_DEFAULT);
	CHECK(!tutti_runtime_busy(tutti_group_runtime(world)));
	CHECK_AWAIT(late_post);
	CHECK_OK(tutti_runtime_detach(tutti_group_runtime(world)));
	uv_run(&loop, UV_RUN_DEFAULT);
	CHECK_EQ(uv_loop_close(&loop), 0);
}

Test(attach, libuv_outlives_a_request_whose_thread_has_posted)
{
	RUN(1, post_behind_the_poll, .modes = BOTH_PROGRESS);
}

static void quit(tutti_future *barrier, void *loop)
{
	CHECK_AWAIT(barrier);
	g_main_loop_quit(loop);
}

static void run_a_main_loop(tutti_group *world)
{
	GMainLoop *loop = g_main_loop_new(NULL, FALSE);

	CHECK_OK(tutti_glib_attach(tutti_group_runtime(world), NULL));
	CHECK_OK(tutti_on_done(tutti_barrier(world, NULL), quit, loop));
	g_main_loop_run(loop);
	g_main_loop_unref(loop);
}

Test(attach, glib_takes_the_default_context_and_a_main_loop)
{
	RUN(2, run_a_main_loop, .modes = BOTH_PROGRESS);
}
