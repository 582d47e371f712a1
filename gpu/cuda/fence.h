/* A fence lets the event loop wait for the device, as a fence does in Vulkan. Any call of the
 * driver can block, so the loop makes none. A fence carries such calls to the world's driver
 * thread, which also polls the events. A fence takes these steps, of which the first two are
 * optional:
 *
 * 1. It waits on the host for its gates, which are events that have been recorded already.
 * 2. The thread calls `enqueue`, and records an event after the work that this has enqueued.
 * 3. It waits for that event. */
#ifndef GPU_CUDA_FENCE_H
#define GPU_CUDA_FENCE_H

#include "gpu/cuda/device.h"
#include "runtime/loop/loop.h"

enum fence_state {
	FENCE_WAITING,  /* none of its work is on a stream */
	FENCE_ENQUEUED, /* `event` is valid */
	FENCE_PASSED,
	FENCE_FAILED /* the reason is in `failure`, and the work that it enqueued has ended */
};

/* The owner zeroes it, and sets those of the first three fields that it needs. */
struct fence {
	struct event *const *gates; /* they must stay valid until the fence has ended or stopped */
	size_t gate_count;
	/* Runs on the thread. It sets `stream` before it enqueues anything there, and returns false
	 * with a `failure`. */
	bool (*enqueue)(struct fence *);

	struct task task;       /* runs when `state` has changed */
	enum fence_state state; /* as the loop knows it */
	struct stream stream;
	struct event *event;
	struct error failure;

	/* These are guarded by the mutex. */
	struct list link, in_reports;
	enum fence_state reached;
	bool started;  /* the thread has called `enqueue` */
	bool notifies; /* a host function will wake the thread after the awaited event */
};

struct fences {
	struct loop *loop;
	size_t count;         /* started and not stopped */
	struct source source; /* in the loop while `count` is not 0 */
	struct watch watch;   /* an eventfd, which the thread writes to when it has reports */
	atomic_bool has_reports;

	pthread_t thread;
	int wakeup;             /* an eventfd, on which the thread sleeps */
	uint64_t notifications; /* host functions whose write the thread has not read yet */

	pthread_mutex_t mutex; /* it guards the rest, and is never held in a driver call */
	struct list queued;    /* fences whose `enqueue` is due */
	struct list watched;   /* fences that wait for an event, oldest first */
	struct list *next;     /* the next of those to poll, or the list's head */
	struct fence *polled;  /* the one whose event the thread is using, unless it has stopped */
	struct list reports;   /* fences that have reached a new state */
	bool added, asleep, closing;
};

/* Returns 0 or an errno. */
int fences_open(struct fences *fences, struct loop *loop);
/* Runs the fences that are still queued, and their tasks. None may be left that has an event. */
void fences_close(struct fences *fences);

void fence_start(struct fences *fences, struct fence *fence, void (*run)(struct task *));
/* Must succeed once for every fence. It fails only between the start of `enqueue` and the state
 * FENCE_PASSED or FENCE_FAILED, and the fence then goes on. */
bool fence_stop(struct fences *fences, struct fence *fence);

static inline bool fence_has_ended(const struct fence *fence)
{
	return fence->state >= FENCE_PASSED;
}

#endif
