/* Collects, runs and completes batches of copies. */
#include "runtime/loop/copy_batch.h"

#include <sched.h>

static void run_copies(const struct copy_batch *batch, unsigned first, unsigned end)
{
	for (unsigned at = first; at != end; at++) {
		const struct copy *copy = &batch->copies[at % BATCH_COPIES];

		span_transfer(copy->combine, copy->streams, copy->to, copy->operand, copy->from);
	}
}

static void complete_started(struct loop *loop, struct copy_batch *batch)
{
	for (; batch->first != batch->started; batch->first++) {
		struct copy *copy = &batch->copies[batch->first % BATCH_COPIES];

		if (copy->done)
			copy->done(copy, copy->owner);
		if (copy->waiter)
			waiter_count_down(loop, copy->waiter);
	}
}

static void finish(struct loop *loop, struct copy_batch *batch)
{
	/* Pairs with the store in copy_batch_run. */
	while (!atomic_load_explicit(&batch->has_run, memory_order_acquire))
		sched_yield();
	run_copies(batch, batch->started, batch->end);
	batch->started = batch->end;
	complete_started(loop, batch);
}

struct copy *copy_batch_add(struct loop *loop, uint64_t group, const struct copy *copy)
{
	struct copy_batch *batch = loop->batch;

	LIST_EACH(at, &loop->batches)
		if (batch->group != group && OWNER(at, struct copy_batch, link)->group == group)
			batch = OWNER(at, struct copy_batch, link);
	if (copy->waiter)
		copy->waiter->pending++;
	if (batch->end - batch->first == BATCH_COPIES)
		finish(loop, batch);

	struct copy *entry = &batch->copies[batch->end++ % BATCH_COPIES];
	*entry = *copy;
	return entry;
}

void copy_batch_open(struct loop *loop, struct copy_batch *batch, uint64_t group)
{
	batch->group = group;
	batch->first = batch->started = batch->end = 0;
	atomic_init(&batch->has_run, true);
	list_append(&loop->batches, &batch->link);
}

void copy_batch_close(struct loop *loop, struct copy_batch *batch)
{
	finish(loop, batch);
	list_remove(&batch->link);
}

bool copy_batch_run(struct loop *loop, struct copy_batch *batch, struct lock *lock)
{
	unsigned first = batch->first, end = batch->started = batch->end;

	if (first == end)
		return false;
	/* Relaxed: the lock publishes it. */
	atomic_store_explicit(&batch->has_run, false, memory_order_relaxed);
	lock_give(lock);
	run_copies(batch, first, end);
	atomic_store_explicit(&batch->has_run, true, memory_order_release);
	lock_take(lock);
	complete_started(loop, batch);
	return true;
}

COLD void copy_batches_finish(struct loop *loop)
{
	LIST_EACH(at, &loop->batches)
		finish(loop, OWNER(at, struct copy_batch, link));
}
