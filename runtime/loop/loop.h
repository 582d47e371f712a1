/* The event loop. It runs the handlers of descriptors, timers, tasks and pollable sources.
 *
 * The loop has no lock. Its user holds one lock during every call except loop_block. Handlers run
 * only inside loop_poll, loop_run_tasks and loop_poll_events, and may stop and free any watch,
 * timer or task, including their own. */
#ifndef RUNTIME_LOOP_LOOP_H
#define RUNTIME_LOOP_LOOP_H

#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/lock.h"
#include "runtime/loop/poller.h"
#include "runtime/loop/timers.h"

#include <poll.h>
#include <tutti/world.h>

#define PASS_TASKS 4 /* tasks in one poll, which bounds the time that the lock is held */
#define COARSE_CLOCK_LAG (20 * MILLISECOND) /* two ticks of the kernel with the slowest tick */

/* Watches a descriptor, level-triggered. A report may be spurious, so the descriptor must be
 * non-blocking. All zero is a stopped watch. */
struct watch {
	int fd;
	unsigned events; /* never 0; POLLERR alone watches only for errors */
	uint32_t slot;   /* in the loop's table, from 1; 0 while stopped */
	void (*ready)(struct watch *, unsigned events);
};

/* A function that the next poll runs, so that it does not run inside the code that schedules it. */
struct task {
	struct list link;
	void (*run)(struct task *);
};

/* Counts pending transfers and copies, and schedules `task` when the last one finishes. A transfer
 * that fails is not counted as finished; its call fails instead. */
struct waiter {
	struct task task;
	unsigned pending;
};

/* Something that can be polled without waiting for the kernel, such as a ring in shared memory. */
struct source {
	struct list link;
	bool (*poll)(struct source *); /* true if it did something */
	/* Optional: before a sleep, arranges that new work makes a watch ready; afterwards, cancels
	 * that. Returns false if there is work already. */
	bool (*arm)(struct source *, bool armed);
};

struct loop_slot {
	struct watch *watch;
	uint32_t generation; /* detects a late event for the slot's previous watch */
	uint32_t next_free;
};

struct loop {
	struct poller poller;
	struct loop_slot *slots;
	uint32_t slot_count, first_free;
	bool has_new_watch; /* set by watch_start, and cleared by whoever wants to know */
	struct timers timers;
	struct list tasks, sources;
	struct list batches;      /* of copies: see copy_batch.h */
	struct copy_batch *batch; /* the lock holder's own, while its handlers may add to batches */
	struct watch wake;        /* an eventfd that ends a sleep */
	struct watch alarm;       /* a timerfd, set only before a sleep */
	int64_t alarm_at;         /* the time that `alarm` is set to */
	bool armed;               /* between loop_arm and loop_disarm */
	bool woken;               /* `wake` has been written and not yet read */
};

/* `one_thread` promises that only the calling thread will poll for events, arm, block and close. */
tutti_status loop_open(struct loop *loop, tutti_loop kind, bool one_thread, struct error *error);
void loop_close(struct loop *loop);

/* Nanoseconds on a clock that only moves forward. `loop` may be NULL, as for loop_deadline. */
int64_t loop_now(const struct loop *loop);
/* A cheaper clock. Its time is at least loop_now, and at most COARSE_CLOCK_LAG later. */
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

/* Starts or restarts a timer. This makes no system call: loop_arm sets the timerfd. */
void timer_start(struct loop *loop, struct timer *timer, int64_t deadline,
		 void (*fire)(struct timer *));

static inline void timer_stop(struct loop *loop, struct timer *timer)
{
	timers_remove(&loop->timers, timer);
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

static inline void waiter_count_down(struct loop *loop, struct waiter *waiter)
{
	if (--waiter->pending == 0)
		task_schedule(loop, &waiter->task);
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

/* Makes sure that any further work ends a loop_block and makes poller.fd readable. Returns false if
 * there is work already. To sleep, call loop_arm, loop_block, loop_disarm and loop_poll_events. */
bool loop_arm(struct loop *loop);
void loop_block(struct loop *loop, int64_t timeout_ns);
void loop_disarm(struct loop *loop);

/* For a loop that needs no lock: sleeps until there is work or until `deadline`, and runs it. */
void loop_run_once(struct loop *loop, int64_t deadline);

/* Ends the present or the next loop_block. */
void loop_wake(struct loop *loop);

#endif
