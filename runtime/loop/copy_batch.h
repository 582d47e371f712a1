/* Lets several threads move one loop's data at the same time. Each thread that waits has a batch.
 * While a thread holds the lock, the large copies and reductions that its handlers ask for only go
 * into batches. Each thread then runs its own batch with the lock released. A copy goes to the
 * thread that waits for the same group, if there is one, because that thread's cache has the data.
 *
 * The code that asks for a copy goes on as if the copy had been made. Only two things are held back
 * until it has: its waiter, and whatever its `done` does. The copies that one handler adds for one
 * group run in order. */
#ifndef RUNTIME_LOOP_COPY_BATCH_H
#define RUNTIME_LOOP_COPY_BATCH_H

#include "runtime/base/lock.h"
#include "runtime/base/span.h"
#include "runtime/loop/loop.h"
#include "runtime/tuning.h"

#define NO_GROUP UINT64_MAX

enum {
	BATCH_COPIES = 32
};

/* The arguments of a span_transfer. No span has a layout, whose `hint` would need the lock. */
struct copy {
	struct span to, operand, from;
	combine_fn *combine;
	bool streams;
	struct waiter *waiter; /* or NULL */

	/* Optional. It runs under the lock, after the copy, and must not run any handler. */
	void (*done)(struct copy *, void *owner);
	void *owner;
	uint64_t position; /* these two are for the owner's use */
	struct list link;
};

struct copy_batch {
	struct list link; /* in loop->batches */
	uint64_t group;   /* the id of the group that its thread waits for, or NO_GROUP */
	/* `copies` is a ring. Those before `started` are running without the lock, until `has_run`.
	 */
	unsigned first, started, end;
	atomic_bool has_run;
	struct copy copies[BATCH_COPIES];
};

/* Whether a copy of this size should go into a batch, and not be made at once. */
static inline bool copy_batch_takes(const struct loop *loop, size_t bytes)
{
	return UNLIKELY(loop->batch) && bytes >= BATCHED_COPY_BYTES;
}

/* Adds a copy for the group with this id to a batch, and returns the entry. */
struct copy *copy_batch_add(struct loop *loop, uint64_t group, const struct copy *copy);

/* Between these two calls, other threads may add to the batch, so its own thread must run it soon.
 * Closing it makes any copies that are left, under the lock. */
void copy_batch_open(struct loop *loop, struct copy_batch *batch, uint64_t group);
void copy_batch_close(struct loop *loop, struct copy_batch *batch);

/* Makes the batch's copies with the lock released. Returns false if there are none. */
bool copy_batch_run(struct loop *loop, struct copy_batch *batch, struct lock *lock);

/* Completes every copy that has been asked for, so that its memory may be freed or reused. It waits
 * for those that other threads are making, without releasing the lock. */
void copy_batches_finish(struct loop *loop);

#endif
