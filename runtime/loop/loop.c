/* The event loop, which works with either poller. */
#include "runtime/loop/loop.h"

#include "runtime/base/memory.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t loop_now(const struct loop *loop)
{
	(void)loop;
	return read_clock(CLOCK_MONOTONIC);
}

int64_t loop_soon(const struct loop *loop)
{
	(void)loop;
	return read_clock(CLOCK_MONOTONIC_COARSE) + COARSE_CLOCK_LAG;
}

int64_t wall_clock(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t loop_deadline(const struct loop *loop, int64_t ms)
{
	return ms < 0 || ms > NEVER / 2 / MILLISECOND ? NEVER : loop_now(loop) + ms * MILLISECOND;
}

static watch_id id_of(const struct loop *loop, uint32_t slot)
{
	return (watch_id)loop->slots[slot].generation << 32 | slot;
}

static void free_slot(struct loop *loop, uint32_t slot)
{
	loop->slots[slot].watch = NULL;
	loop->slots[slot].generation++;
	loop->slots[slot].next_free = loop->first_free;
	loop->first_free = slot;
}

static bool grow_slots(struct loop *loop)
{
	uint32_t count = loop->slot_count * 2 + 16;
	struct loop_slot *slots = memory_resize(loop->slots, count * sizeof(*slots));

	if (!slots)
		return false;
	loop->slots = slots;
	for (uint32_t slot = count - 1; slot > 0 && slot >= loop->slot_count; slot--) {
		slots[slot].generation = 0;
		free_slot(loop, slot);
	}
	loop->slot_count = count;
	return true;
}

int watch_start(struct loop *loop, struct watch *watch, int fd, unsigned events,
		void (*ready)(struct watch *, unsigned events))
{
	if (!loop->first_free && !grow_slots(loop))
		return ENOMEM;

	uint32_t slot = loop->first_free;
	int code = loop->poller.class->update(&loop->poller, id_of(loop, slot), fd, 0, events);
	if (code)
		return code;
	loop->first_free = loop->slots[slot].next_free;
	loop->slots[slot].watch = watch;
	loop->has_new_watch = true;
	*watch = (struct watch){.fd = fd, .events = events, .slot = slot, .ready = ready};
	return 0;
}

void watch_change(struct loop *loop, struct watch *watch, unsigned events)
{
	if (watch->events != events)
		loop->poller.class->update(&loop->poller, id_of(loop, watch->slot), watch->fd,
					   watch->events, events);
	watch->events = events;
}

void watch_stop(struct loop *loop, struct watch *watch)
{
	if (!watch->slot)
		return;
	loop->poller.class->update(&loop->poller, id_of(loop, watch->slot), watch->fd,
				   watch->events, 0);
	free_slot(loop, watch->slot);
	watch->slot = 0;
}

void watch_close(struct loop *loop, struct watch *watch)
{
	if (!watch->slot)
		return;
	watch_stop(loop, watch);
	/* A pending io_uring poll or a forked child would keep the socket connected after close. */
	shutdown(watch->fd, SHUT_RDWR);
	close(watch->fd);
}

void timer_start(struct loop *loop, struct timer *timer, int64_t deadline,
		 void (*fire)(struct timer *))
{
	timers_remove(&loop->timers, timer);
	timer->deadline = deadline;
	timer->fire = fire;
	if (deadline != NEVER)
		timers_add(&loop->timers, timer);
}

static bool fire_timers(struct loop *loop)
{
	int64_t now = loop_now(loop);
	int fired = 0;

	while (fired < PASS_EVENTS && loop->timers.first && loop->timers.first->deadline <= now) {
		struct timer *timer = loop->timers.first;

		timers_remove(&loop->timers, timer);
		timer->fire(timer);
		fired++;
	}
	return fired > 0;
}

bool loop_run_tasks(struct loop *loop)
{
	int ran = 0;

	for (; ran < PASS_TASKS && !list_empty(&loop->tasks); ran++) {
		struct task *task = OWNER(list_pop(&loop->tasks), struct task, link);

		task->run(task);
	}
	return ran > 0;
}

bool loop_poll(struct loop *loop)
{
	bool busy = false;

	LIST_EACH(at, &loop->sources) {
		struct source *source = OWNER(at, struct source, link);

		busy |= source->poll(source);
	}
	return loop_run_tasks(loop) || busy;
}

bool loop_poll_events(struct loop *loop)
{
	struct poller_event events[PASS_EVENTS];
	size_t count = loop->poller.class->collect(&loop->poller, events);

	for (size_t i = 0; i < count; i++) {
		uint32_t slot = (uint32_t)events[i].id;
		struct watch *watch = loop->slots[slot].watch;

		if (watch && id_of(loop, slot) == events[i].id)
			watch->ready(watch, events[i].events);
	}
	return fire_timers(loop) || count > 0;
}

/* Sets the timerfd for the first timer. It is never moved later, as waking early is harmless. */
static void set_alarm(struct loop *loop)
{
	const struct timer *first = loop->timers.first;

	if (!first || first->deadline >= loop->alarm_at)
		return;

	int64_t at = first->deadline > 0 ? first->deadline : 1;
	struct itimerspec when = {.it_value = {at / SECOND, at % SECOND}};
	timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
	loop->alarm_at = at;
}

static bool arm_sources(struct loop *loop, bool armed)
{
	bool quiet = true;

	LIST_EACH(at, &loop->sources) {
		struct source *source = OWNER(at, struct source, link);

		if (source->arm && !source->arm(source, armed))
			quiet = false;
	}
	loop->armed = armed;
	return quiet;
}

bool loop_arm(struct loop *loop)
{
	bool quiet = arm_sources(loop, true);

	set_alarm(loop);
	if (loop->poller.class->flush)
		quiet &= loop->poller.class->flush(&loop->poller);
	return quiet && list_empty(&loop->tasks);
}

void loop_block(struct loop *loop, int64_t timeout_ns)
{
	struct timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
	struct poller *poller = &loop->poller;

	if (!poller->class->block || !poller->class->block(poller, timeout_ns))
		ppoll(&(struct pollfd){.fd = poller->fd, .events = POLLIN}, 1,
		      timeout_ns < 0 ? NULL : &timeout, NULL);
}

void loop_disarm(struct loop *loop)
{
	if (loop->armed)
		arm_sources(loop, false);
}

void loop_run_once(struct loop *loop, int64_t deadline)
{
	int64_t left = deadline - loop_now(loop);

	if (loop_arm(loop) && left > 0)
		loop_block(loop, deadline == NEVER ? -1 : left);
	loop_disarm(loop);
	loop_poll_events(loop);
	loop_poll(loop);
}

void loop_wake(struct loop *loop)
{
	if (!loop->woken)
		loop->woken = eventfd_write(loop->wake.fd, 1) == 0;
}

static void on_wake(struct watch *watch, unsigned events)
{
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
	OWNER(watch, struct loop, wake)->woken = false;
}

static void on_alarm(struct watch *watch, unsigned events)
{
	uint64_t count;

	(void)events;
	if (read(watch->fd, &count, sizeof(count)) > 0)
		OWNER(watch, struct loop, alarm)->alarm_at = NEVER;
}

/* Watches a new descriptor, and closes it on failure. If `fd` is negative, it returns errno. */
static int watch_new(struct loop *loop, struct watch *watch, int fd,
		     void (*ready)(struct watch *, unsigned events))
{
	int code = fd < 0 ? errno : watch_start(loop, watch, fd, POLLIN, ready);

	if (code && fd >= 0)
		close(fd);
	return code;
}

tutti_status loop_open(struct loop *loop, tutti_loop kind, bool one_thread, struct error *error)
{
	standard_files_reserve();
	*loop = (struct loop){.alarm_at = NEVER};
	list_init(&loop->tasks);
	list_init(&loop->sources);
	list_init(&loop->batches);

	loop->poller.class = kind == TUTTI_LOOP_EPOLL ? &poller_epoll : &poller_uring;
	int code = loop->poller.class->open(&loop->poller, one_thread);
	if (code && kind == TUTTI_LOOP_URING) {
		error_system(error, code, "io_uring was asked for, and the kernel refuses it");
		error_append(error, "; set TUTTI_LOOP to auto or epoll");
		return error->status = TUTTI_UNSUPPORTED;
	}
	if (code && kind != TUTTI_LOOP_EPOLL) {
		loop->poller.class = &poller_epoll;
		code = loop->poller.class->open(&loop->poller, one_thread);
	}
	if (code)
		return error_system(error, code, "cannot create the event loop");

	code = watch_new(loop, &loop->wake, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_wake);
	if (!code)
		code = watch_new(loop, &loop->alarm,
				 timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
				 on_alarm);
	if (!code)
		return TUTTI_OK;
	loop_close(loop);
	return error_system(error, code, "cannot create the event loop's descriptors");
}

void loop_close(struct loop *loop)
{
	watch_close(loop, &loop->wake);
	watch_close(loop, &loop->alarm);
	loop->poller.class->close(&loop->poller);
	memory_free(loop->slots);
}
