/* Who moves work along: the progress thread, a caller that tests, or many threads at once. And
 * nobody, while there is none. */
#include "runtime/base/list.h"
#include "runtime/runtime.h"
#include "tests/harness.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(progress, .timeout = 300);

static const size_t counts[] = {SMALL, LARGE, MEDIUM};

static void open_my_gate(tutti_future *future, void *unused)
{
	(void)future;
	(void)unused;
	gate_open(this_rank());
}

/* The timer lets the progress thread fall asleep, so that the next post has to wake it. */
static void post_and_walk_away(tutti_group *world)
{
	for (int i = 0; i < 2 * (int)LENGTH(counts); i++) {
		struct sum sum = sum_start(world, counts[i / 2], i, NULL);

		CHECK_OK(tutti_on_done(sum.future, open_my_gate, NULL));
		gate_wait(this_rank(), i + 1);
		CHECK_SUM(sum);
		if (i % 2)
			CHECK_AWAIT(tutti_timer(world, 30));
	}
}

Test(progress, work_ends_while_every_caller_is_away)
{
	RUN(3, post_and_walk_away, .modes = BOTH_TRANSPORTS | BOTH_LOOPS);
}

static void leave_it_to_rank_0(tutti_group *world)
{
	struct sum sum = sum_start(world, LARGE, 0, NULL);

	gate_wait(0, this_rank() != 0);
	CHECK_SUM(sum);
	gate_open(0);
}

Test(progress, a_rank_that_is_away_serves_its_peers)
{
	RUN(3, leave_it_to_rank_0, .modes = BOTH_TRANSPORTS | BOTH_LOOPS | MODE_THREAD);
}

static tutti_future *polled(tutti_future *future)
{
	while (tutti_test(future) == TUTTI_PENDING)
		sched_yield();
	return future;
}

static void only_test(tutti_group *world)
{
	for (size_t i = 0; i < LENGTH(counts); i++) {
		struct sum sum = sum_start(world, counts[i], i, NULL);

		polled(sum.future);
		CHECK_SUM(sum);
	}
	CHECK_AWAIT(polled(tutti_barrier(world, NULL)));
	CHECK_AWAIT(polled(tutti_timer(world, 2)));
	CHECK_FAILS(polled(tutti_recv(world, NULL, 0, TUTTI_U8, this_rank(), 0,
				      TUTTI_OPTIONS(.timeout_ms = 2))),
		    TUTTI_TIMEOUT, "");
}

Test(progress, a_loop_that_only_tests_is_enough)
{
	RUN(3, only_test, .modes = EVERY_MODE);
}

static void count_threads(void)
{
	int before = process_threads();
	tutti_group *world = join_world();

	CHECK_WORKS(world);
	CHECK_EQ(process_threads() - before, in_mode(MODE_THREAD));
	CHECK_OK(tutti_finalize(world));
}

Test(progress, there_is_one_thread_or_none)
{
	RUN(2, NULL, .raw = count_threads, .modes = EVERY_MODE);
}

enum {
	WINDOW_MS = 200
};

struct usage {
	long cpu_us, sleeps;
};

static struct usage usage_so_far(void)
{
	struct rusage now;

	getrusage(RUSAGE_SELF, &now);
	return (struct usage){(now.ru_utime.tv_sec + now.ru_stime.tv_sec) * 1000000 +
				      now.ru_utime.tv_usec + now.ru_stime.tv_usec,
			      now.ru_nvcsw};
}

/* A rank may take a while to settle, so any one window counts. Spinning would use all of each, and
 * looking in every millisecond would sleep 200 times. */
static void check_comes_to_rest(tutti_future *pending)
{
	for (int window = 0;; window++) {
		struct usage before = usage_so_far();

		if (pending)
			CHECK_STATUS(tutti_wait(pending, WINDOW_MS), TUTTI_PENDING);
		else
			usleep(WINDOW_MS * 1000);

		struct usage after = usage_so_far();
		long cpu_us = after.cpu_us - before.cpu_us, sleeps = after.sleeps - before.sleeps;
		if (cpu_us < WINDOW_MS * 1000 / 40 && sleeps < 20)
			return;
		CHECK_THAT(window < 20, "%ld us of CPU and %ld wake-ups in %d ms", cpu_us, sleeps,
			   WINDOW_MS);
	}
}

/* Rank 0 waits, rank 1 has posted and is away, and rank 2 has nothing pending. */
static void rest(tutti_group *world)
{
	CHECK_WORKS(world);
	meet_driving(world);
	if (this_rank() == 2) {
		check_comes_to_rest(NULL);
		gate_wait(0, 2);
	}

	struct sum sum = sum_start(world, MEDIUM, 0, NULL);
	if (this_rank() != 2)
		check_comes_to_rest(this_rank() ? NULL : sum.future);
	gate_open(0);
	CHECK_SUM(sum);
}

Test(progress, a_rank_that_is_idle_or_waits_uses_no_cpu)
{
	RUN(3, rest, .modes = EVERY_MODE);
}

/* A busy machine may make any one short wait long, but it cannot make a long wait short. */
static void learn_and_forget(tutti_group *world)
{
	const tutti_runtime *runtime = tutti_group_runtime(world);

	CHECK_EQ(runtime->long_spins, 0);
	for (int tries = 0; !runtime->long_spins; tries++) {
		CHECK(tries < 5000);
		CHECK_AWAIT(tutti_timer(world, 1));
	}
	for (int i = 0; i < 5; i++)
		CHECK_AWAIT(tutti_timer(world, 100));
	CHECK_EQ(runtime->long_spins, 0);

	/* So do short waits that time out. */
	tutti_future *never = tutti_promise(world);
	tutti_group_runtime(world)->long_spins = 3;
	for (int tries = 0; runtime->long_spins; tries++) {
		CHECK(tries < 5000);
		CHECK_STATUS(tutti_wait(never, 2), TUTTI_PENDING);
	}
	tutti_abort(never);
	tutti_release(never);
}

Test(progress, waits_spin_longer_only_while_they_end_within_milliseconds)
{
	RUN(1, learn_and_forget, .modes = BOTH_PROGRESS);
}

enum {
	THREADS = 6
};

static struct worker {
	pthread_t thread;
	tutti_group *group;
	size_t index;
} workers[THREADS];

static void run_workers(void *(*work)(void *worker))
{
	for (size_t i = 0; i < THREADS; i++) {
		workers[i].index = i;
		CHECK_EQ(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

/* Each thread has a tag of its own, and a way of its own to wait. */
static void swap_with_peer(const struct worker *worker, size_t count, size_t salt)
{
	uint32_t *in = payload_new(count, this_rank(), salt), *out = payload_new(count, POISON, 0);
	int peer = 1 - this_rank();
	tutti_future *send =
		tutti_send(worker->group, in, count, TUTTI_U32, peer, worker->index, NULL);
	tutti_future *recv =
		tutti_recv(worker->group, out, count, TUTTI_U32, peer, worker->index, NULL);

	while (worker->index < 2 && tutti_wait(recv, (int64_t)worker->index) == TUTTI_PENDING)
		sched_yield();
	CHECK_AWAIT(recv);
	CHECK_AWAIT(send);
	CHECK_PAYLOAD(out, count, peer, salt);
	free(in);
	free(out);
}

/* The lock only gives the collectives a call order. Any thread may get any of them. */
static void *post_and_wait(void *arg)
{
	static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;
	static size_t posted;
	const struct worker *worker = arg;

	for (size_t i = 0; i < (full_run() ? 2000 : 60); i++) {
		pthread_mutex_lock(&order);
		struct sum sum =
			sum_start(worker->group, posted % 7 ? SMALL : MEDIUM, posted, NULL);
		posted++;
		pthread_mutex_unlock(&order);
		swap_with_peer(worker, i % 5 ? SMALL : MEDIUM, i * THREADS + worker->index);
		CHECK_SUM(sum);
	}
	return NULL;
}

static void share_a_world(tutti_group *world)
{
	for (size_t i = 0; i < THREADS; i++)
		workers[i].group = world;
	run_workers(post_and_wait);
}

Test(progress, many_threads_post_and_wait_at_once)
{
	RUN(2, share_a_world, .modes = EVERY_MODE);
}

static tutti_future *awaited_by_all;

static void *wait_or_abort(void *arg)
{
	const struct worker *worker = arg;

	gate_open(0);
	if (worker->index == 0) {
		gate_wait(0, THREADS);
		CHECK_AWAIT(tutti_timer(worker->group, 10));
		tutti_abort(awaited_by_all);
	}
	CHECK_FAILS(tutti_retain(awaited_by_all), TUTTI_ABORTED, "abort");
	return NULL;
}

static void share_a_future(tutti_group *world)
{
	workers[0].group = world;
	awaited_by_all = tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL);
	run_workers(wait_or_abort);
	CHECK_EQ(tutti_last_error()[0], '\0');
	tutti_release(awaited_by_all);
}

Test(progress, an_abort_wakes_every_thread_that_waits)
{
	RUN(1, share_a_future, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

static struct sum orphan;

static void *start_and_exit(void *world)
{
	world = world ? world : join_world();
	CHECK_WORKS(world);
	orphan = sum_start(world, LARGE, 0, NULL);
	tutti_wait(orphan.future, 1);
	return world;
}

static void outlive_threads(void)
{
	void *world = NULL;

	for (int i = 0; i < 3; i++) {
		pthread_t thread;

		CHECK_EQ(pthread_create(&thread, NULL, start_and_exit, world), 0);
		pthread_join(thread, &world);
		CHECK_SUM(orphan);
	}
	CHECK_OK(tutti_finalize(world));
}

Test(progress, a_world_and_its_work_outlive_the_threads_that_started_them)
{
	RUN(2, NULL, .raw = outlive_threads, .modes = EVERY_MODE);
}

static void sum_every_size(tutti_group *world)
{
	CHECK_EQ(tutti_rank(world), this_rank());
	for (size_t i = 0; i < LENGTH(counts); i++)
		CHECK_SUM(sum_start(world, counts[i], i, NULL));
}

Test(progress, ranks_may_be_threads_of_one_process)
{
	RUN(4, sum_every_size, .threads = true, .modes = EVERY_MODE);
}

static void note_called(tutti_future *future, void *called)
{
	(void)future;
	*(bool *)called = true;
}

/* In a world of one, every barrier ends inside its call. */
static void await_only_finished_work(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 5);
	bool called = false;

	CHECK_OK(tutti_on_done(timer, note_called, &called));
	while (!called)
		CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_AWAIT(timer);
}

Test(progress, waits_for_finished_futures_still_serve_the_loop)
{
	RUN(1, await_only_finished_work, .modes = BOTH_LOOPS | MODE_CALLER);
}
