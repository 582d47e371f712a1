/* The event loop: descriptors, timers, tasks, and sources that can be polled without the kernel.
 *
 * The loop has no lock of its own. Its user makes every call, and so runs every handler, under one
 * lock, except for loop_block. Handlers run only inside loop_poll, loop_run_tasks and
 * loop_poll_events, and may stop and free any watch, timer or task, their own included. */
#ifndef RUNTIME_LOOP_LOOP_H
#define RUNTIME_LOOP_LOOP_H

#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/loop/poller.h"
#include "runtime/loop/timers.h"

#include <poll.h>
#include <tutti/world.h>

#define PASS_TASKS 4 /* tasks in one poll, which bounds the time that the lock is held */
#define COARSE_CLOCK_LAG (20 * MILLISECOND) /* two ticks of the kernel with the slowest tick */

/* Interest in a descriptor. It is level-triggered, and a report may be spurious, so the descriptor
 * is non-blocking. All zero is a stopped watch. */
struct watch {
	int fd;
	unsigned events; /* POLLIN, POLLOUT or both */
	uint32_t slot;   /* in the loop's table, from 1; 0 while stopped */
	void (*ready)(struct watch *, unsigned events);
};

/* Work to do soon, outside the caller's stack. */
struct task {
	struct list link;
	void (*run)(struct task *);
};

/* Work that a spinning thread finds sooner by looking than the kernel would report it. */
struct source {
	struct list link;
	bool (*poll)(struct source *); /* true if it did something */
	/* Optional: asks to be woken through a watch, or withdraws the request. False refuses,
	 * because there is work already. */
	bool (*arm)(struct source *, bool armed);
};

struct loop_slot {
	struct watch *watch;
	uint32_t generation; /* tells a late report from one about the slot's present watch */
	uint32_t next_free;
};

struct loop {
	const struct poller *poller;
	void *poller_state;
	struct loop_slot *slots;
	uint32_t slot_count, first_free;
	struct timers timers;
	struct list tasks, sources;
	struct watch wake;  /* an eventfd that ends a sleep */
	struct watch alarm; /* a timerfd, set only before a sleep */
	int64_t alarm_at;   /* what it is set to */
	bool armed;         /* between loop_arm and loop_disarm */
	bool woken;         /* `wake` has been written and not yet read */
};

/* `one_thread` promises that the caller alone will harvest, arm, block and close. */
tutti_status loop_open(struct loop *loop, tutti_loop kind, bool one_thread, struct error *error);
void loop_close(struct loop *loop);

/* Nanoseconds on a clock that only moves forward. */
int64_t loop_now(const struct loop *loop);
/* Quicker to read: no earlier than now, and a few milliseconds later at most. */
int64_t loop_soon(const struct loop *loop);
/* Nanoseconds since 1970, only for labelling a trace. */
int64_t wall_clock(void);
/* The time `ms` from now; NEVER for TUTTI_FOREVER and for anything too far off. */
int64_t loop_deadline(const struct loop *loop, int64_t ms);

/* Returns 0 or an errno. The descriptor stays the caller's if it fails. */
int watch_start(struct loop *loop, struct watch *watch, int fd, unsigned events,
		void (*ready)(struct watch *, unsigned events));
void watch_change(struct loop *loop, struct watch *watch, unsigned events);
/* Both are harmless on a stopped watch. watch_close also disconnects and closes the descriptor. */
void watch_stop(struct loop *loop, struct watch *watch);
void watch_close(struct loop *loop, struct watch *watch);

/* Starts or restarts a timer, in memory only: the kernel hears of it before the next sleep. */
void timer_start(struct loop *loop, struct timer *timer, int64_t deadline,
		 void (*fire)(struct timer *));

static inline void timer_stop(struct loop *loop, struct timer *timer)
{
	timers_remove(&loop->timers, timer);
}

/* One turn of a spin. */
static inline void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb"); /* `yield` takes no time, and spins are counted in these */
#endif
}

static inline void task_init(struct task *task, void (*run)(struct task *))
{
	list_init(&task->link);
	task->run = run;
}

static inline void task_schedule(struct loop *loop, struct task *task)
{
	if (list_empty(&task->link))
		list_append(&loop->tasks, &task->link);
}

static inline void task_cancel(struct task *task)
{
	list_remove(&task->link);
}

/* Runs a bounded number of scheduled tasks. True if there were any. */
bool loop_run_tasks(struct loop *loop);

/* One bounded pass over the sources and tasks. True if anything happened. */
bool loop_poll(struct loop *loop);

/* Runs the handlers of ready descriptors and due timers. True if there were any. */
bool loop_poll_events(struct loop *loop);

/* Makes sure that all further work ends a loop_block and shows on loop_fd. False if there is work
 * already. A sleep is arm, block, disarm, harvest. */
bool loop_arm(struct loop *loop);
void loop_block(struct loop *loop, int64_t timeout_ns);
void loop_disarm(struct loop *loop);

/* Ends the present or the next loop_block. */
void loop_wake(struct loop *loop);

int loop_fd(const struct loop *loop);
tutti_loop loop_kind(const struct loop *loop);

#endif
