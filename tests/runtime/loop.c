/* The event loop. Each test runs on epoll, on a shared ring and on a ring of one thread. */
#include "runtime/loop/loop.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(loop, .timeout = 60);

static struct loop loop;
static bool one_thread;

static void on_every_poller(void (*check)(void))
{
	for (int variant = 0; variant < 3; variant++) {
		tutti_loop kind = variant ? TUTTI_LOOP_URING : TUTTI_LOOP_EPOLL;
		struct error error;

		one_thread = variant == 2;
		tutti_status status = loop_open(&loop, kind, one_thread, &error);
		if (status == TUTTI_UNSUPPORTED) {
			cr_log_warn("only epoll was tested: %s", error.text);
			return;
		}
		cr_assert_eq(status, TUTTI_OK, "%s", error.text);
		cr_assert_eq(loop.poller.class->kind, kind);
		check();
		loop_close(&loop);
	}
}

#define LOOP_TEST(name) \
	static void name(void); \
	Test(loop, name) \
	{ \
		on_every_poller(name); \
	} \
	static void name(void)

static void turn(int64_t timeout_ns)
{
	if (loop_arm(&loop))
		loop_block(&loop, timeout_ns);
	loop_disarm(&loop);
	loop_poll_events(&loop);
	loop_poll(&loop);
}

/* It sleeps without a limit, so a lost wake-up hangs the test. */
static void run_until(const int *counter, int count)
{
	while (*counter < count)
		turn(-1);
}

static void settle(void)
{
	for (int i = 0; i < 5; i++)
		turn(MILLISECOND);
}

/* Counts what the loop does with it. */
struct spy {
	struct watch watch;
	struct timer timer;
	struct task task;
	struct source source;
	struct spy *victim; /* whose watch and timer the handlers stop */
	int calls, order;
	unsigned events;
	bool armed, has_work;
};

static int calls; /* of all spies */

static void note(struct spy *spy)
{
	spy->calls++;
	spy->order = ++calls;
	if (spy->victim) {
		watch_stop(&loop, &spy->victim->watch);
		timer_stop(&loop, &spy->victim->timer);
	}
}

static void on_ready(struct watch *watch, unsigned events)
{
	OWNER(watch, struct spy, watch)->events = events;
	note(OWNER(watch, struct spy, watch));
}

static void on_timer(struct timer *timer)
{
	cr_assert_geq(loop_now(&loop), timer->deadline);
	note(OWNER(timer, struct spy, timer));
}

static void on_task(struct task *task)
{
	note(OWNER(task, struct spy, task));
}

static void watch_eventfd(struct spy *spy, unsigned count)
{
	int fd = eventfd(count, EFD_NONBLOCK);

	cr_assert_eq(watch_start(&loop, &spy->watch, fd, POLLIN, on_ready), 0);
}

static void forget(struct spy *spy)
{
	watch_stop(&loop, &spy->watch);
	close(spy->watch.fd);
}

LOOP_TEST(reports_a_descriptor_for_as_long_as_it_is_ready)
{
	struct spy spy = {0};
	eventfd_t count;

	watch_eventfd(&spy, 0);
	settle();
	cr_assert_eq(spy.calls, 0);
	eventfd_write(spy.watch.fd, 1);
	run_until(&spy.calls, 3);
	cr_assert(spy.events & POLLIN);

	eventfd_read(spy.watch.fd, &count);
	settle();
	spy.calls = 0;
	settle();
	cr_assert_eq(spy.calls, 0);
	forget(&spy);
}

LOOP_TEST(follows_a_change_of_interest)
{
	struct spy spy = {0};

	watch_eventfd(&spy, 0);
	settle();
	watch_change(&loop, &spy.watch, POLLIN | POLLOUT);
	run_until(&spy.calls, 1);
	cr_assert_eq(spy.events, POLLOUT);

	watch_change(&loop, &spy.watch, POLLIN);
	spy.calls = 0;
	settle();
	cr_assert_eq(spy.calls, 0);
	forget(&spy);
}

LOOP_TEST(a_handler_may_stop_a_watch_that_is_ready_too)
{
	struct spy a = {0}, b = {.victim = &a};

	a.victim = &b;
	watch_eventfd(&a, 1);
	watch_eventfd(&b, 1);
	run_until(&calls, calls + 3);
	cr_assert(a.calls == 0 || b.calls == 0);
	forget(&a);
	forget(&b);
}

LOOP_TEST(a_late_report_does_not_reach_the_next_watch_in_that_slot)
{
	struct spy old = {0}, next = {0};

	watch_eventfd(&old, 1);
	loop_arm(&loop);
	loop_disarm(&loop);

	uint32_t slot = old.watch.slot;
	forget(&old);
	watch_eventfd(&next, 0);
	cr_assert_eq(next.watch.slot, slot);
	settle();
	cr_assert_eq(old.calls + next.calls, 0);
	eventfd_write(next.watch.fd, 1);
	run_until(&next.calls, 1);
	forget(&next);
}

LOOP_TEST(starves_none_of_hundreds_of_ready_descriptors)
{
	struct spy spies[500] = {0};

	for (size_t i = 0; i < LENGTH(spies); i++)
		watch_eventfd(&spies[i], 1);
	for (size_t i = 0; i < LENGTH(spies); i++)
		run_until(&spies[i].calls, 2);
	for (size_t i = 0; i < LENGTH(spies); i++)
		forget(&spies[i]);

	int before = calls;
	settle();
	cr_assert_eq(calls, before);
}

LOOP_TEST(closing_a_watch_disconnects_its_socket_at_once)
{
	struct spy spy = {0};
	int ends[2];
	char byte;

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	cr_assert_eq(watch_start(&loop, &spy.watch, ends[0], POLLIN, on_ready), 0);
	settle();
	watch_close(&loop, &spy.watch);
	watch_close(&loop, &spy.watch);
	cr_assert_eq(read(ends[1], &byte, 1), 0);
	close(ends[1]);
}

LOOP_TEST(timers_fire_once_in_order_and_never_early)
{
	struct spy late = {0}, stopped = {0}, early = {.victim = &stopped}, never = {0};
	int64_t now = loop_now(&loop);

	timer_start(&loop, &late.timer, now, on_timer);
	timer_start(&loop, &late.timer, now + 20 * MILLISECOND, on_timer);
	timer_start(&loop, &early.timer, now + 5 * MILLISECOND, on_timer);
	timer_start(&loop, &stopped.timer, now + 5 * MILLISECOND + 1, on_timer);
	timer_start(&loop, &never.timer, NEVER, on_timer);
	run_until(&late.calls, 1);
	settle();
	cr_assert(early.calls == 1 && late.calls == 1 && early.order < late.order);
	cr_assert_eq(stopped.calls + never.calls, 0);
}

LOOP_TEST(a_timer_fires_whatever_the_alarm_was_set_to_before)
{
	struct spy other = {0}, spy = {0};

	timer_start(&loop, &other.timer, loop_deadline(&loop, 3600000), on_timer);
	turn(0);
	timer_start(&loop, &spy.timer, loop_deadline(&loop, 2), on_timer);
	run_until(&spy.calls, 1);

	timer_start(&loop, &other.timer, loop_deadline(&loop, 2), on_timer);
	turn(0);
	timer_stop(&loop, &other.timer);
	timer_start(&loop, &spy.timer, loop_deadline(&loop, 10), on_timer);
	run_until(&spy.calls, 2);
	cr_assert_eq(spy.calls, 2);
}

LOOP_TEST(one_poll_fires_a_bounded_number_of_timers_and_the_rest_follow)
{
	struct spy spies[5 * PASS_EVENTS] = {0};
	int before = calls;

	for (size_t i = 0; i < LENGTH(spies); i++)
		timer_start(&loop, &spies[i].timer, 0, on_timer);
	cr_assert(loop_poll_events(&loop));
	cr_assert_eq(calls - before, PASS_EVENTS);
	run_until(&calls, before + (int)LENGTH(spies));
}

LOOP_TEST(a_deadline_that_is_too_far_off_is_never)
{
	cr_assert_eq(loop_deadline(&loop, TUTTI_FOREVER), NEVER);
	cr_assert_eq(loop_deadline(&loop, INT64_MAX), NEVER);
	cr_assert_eq(loop_deadline(&loop, INT64_MAX / MILLISECOND), NEVER);
}

LOOP_TEST(tasks_run_once_in_order_unless_cancelled)
{
	struct spy spies[PASS_TASKS + 2] = {0};
	int before = calls;

	for (size_t i = 0; i < LENGTH(spies); i++) {
		task_init(&spies[i].task, on_task);
		task_schedule(&loop, &spies[i].task);
	}
	task_schedule(&loop, &spies[1].task);
	task_cancel(&spies[0].task);
	cr_assert(loop_run_tasks(&loop));
	cr_assert_eq(calls - before, PASS_TASKS);
	run_until(&spies[LENGTH(spies) - 1].calls, 1);
	cr_assert_not(loop_run_tasks(&loop));
	for (size_t i = 1; i < LENGTH(spies); i++)
		cr_assert_eq(spies[i].order, before + (int)i);
}

static bool poll_spy(struct source *source)
{
	return OWNER(source, struct spy, source)->has_work;
}

static bool arm_spy(struct source *source, bool armed)
{
	OWNER(source, struct spy, source)->armed = armed;
	return !poll_spy(source);
}

LOOP_TEST(a_source_with_work_refuses_the_sleep)
{
	struct spy spy = {.source = {.poll = poll_spy, .arm = arm_spy}};

	list_append(&loop.sources, &spy.source.link);
	for (int has_work = 0; has_work < 2; has_work++) {
		spy.has_work = has_work;
		cr_assert_eq(loop_poll(&loop), spy.has_work);
		cr_assert_neq(loop_arm(&loop), spy.has_work);
		cr_assert(spy.armed);
		loop_disarm(&loop);
		cr_assert_not(spy.armed);
	}
	list_remove(&spy.source.link);
}

LOOP_TEST(a_wake_ends_one_sleep_only)
{
	for (int round = 0; round < 3; round++) {
		loop_wake(&loop);
		loop_wake(&loop);
		turn(-1);
		cr_assert_not(loop_poll_events(&loop));
	}
}

/* Only the thread that owns a ring of one thread can see its completions. */
LOOP_TEST(its_descriptor_shows_timers_and_goes_quiet)
{
	struct pollfd outer = {.fd = loop.poller.fd, .events = POLLIN};
	struct spy spy = {0};

	if (one_thread)
		return;
	timer_start(&loop, &spy.timer, loop_deadline(&loop, 5), on_timer);
	while (!spy.calls) {
		if (loop_arm(&loop))
			poll(&outer, 1, -1);
		loop_disarm(&loop);
		loop_poll_events(&loop);
	}
	settle();
	cr_assert(loop_arm(&loop));
	cr_assert_eq(poll(&outer, 1, 0), 0);
	loop_disarm(&loop);
}

static void *turn_once(void *unused)
{
	turn(0);
	return unused;
}

LOOP_TEST(a_watch_outlives_the_thread_that_armed_it)
{
	struct spy spy = {0};
	pthread_t thread;

	if (one_thread)
		return;
	watch_eventfd(&spy, 0);
	cr_assert_eq(pthread_create(&thread, NULL, turn_once, NULL), 0);
	pthread_join(thread, NULL);
	eventfd_write(spy.watch.fd, 1);
	run_until(&spy.calls, 1);
	cr_assert(spy.events & POLLIN);
	forget(&spy);
}
