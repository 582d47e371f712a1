/* Remembers failed operations and the memory that they touched. */
#include "coll/run/failures.h"

static const struct interval everything = {0, UINTPTR_MAX};

static bool overlap(struct interval a, struct interval b)
{
	return MAX(a.start, b.start) < MIN(a.end, b.end);
}

static struct interval hull_of(struct interval a, struct interval b)
{
	return (struct interval){MIN(a.start, b.start), MAX(a.end, b.end)};
}

static struct interval interval_at(const void *memory, size_t bytes)
{
	uintptr_t start = (uintptr_t)memory;

	return (struct interval){start, start + MIN(bytes, UINTPTR_MAX - start)};
}

/* Only a single message can be strided, and `out` then describes its buffer. */
static const struct strides *strides_of(const struct op *op)
{
	return blocks_present(&op->out) && span_is_strided(op->out.all)
		       ? op->out.all.layout->strides
		       : NULL;
}

static bool strides_overlap(const struct strides *strides, struct interval asked)
{
	return strides_next(strides, asked.start) < asked.end;
}

static size_t side_intervals(const struct blocks *side, struct interval asked,
			     struct interval *found, size_t count)
{
	struct span run;

	for (struct span rest = side->all; blocks_present(side) && rest.size;
	     rest = span_after(rest, run.size)) {
		run = span_run(rest);
		if (found)
			found[count] = interval_at(run.data, run.size);
		count += overlap(interval_at(run.data, run.size), asked);
	}
	return count;
}

/* Counts the pieces of an operation's memory that overlap `asked`. Unless `found` is NULL, `asked`
 * is everything, and they are listed there. */
static size_t intervals_of(const struct op *op, struct interval asked, struct interval *found)
{
	struct blocks residual = blocks_even(span_of(op->residual, op->in.all.size), 0);
	size_t count = side_intervals(&residual, asked, found, 0);

	if (!op->ranges)
		return side_intervals(&op->out, asked, found,
				      side_intervals(&op->in, asked, found, count));
	for (size_t i = 0; i < op->range_count; i++) {
		struct interval interval = {op->ranges[i].start, op->ranges[i].end};

		if (found && overlap(interval, asked))
			found[count] = interval;
		count += overlap(interval, asked);
	}
	return count;
}

bool op_touches(const struct op *op, const void *memory, size_t bytes)
{
	const struct strides *strides = strides_of(op);
	struct interval asked = interval_at(memory, bytes);

	return strides ? strides_overlap(strides, asked) : intervals_of(op, asked, NULL);
}

static void keep_only_hull(struct failure *failure)
{
	memory_free(failure->intervals);
	memory_free(failure->strides);
	failure->intervals = NULL;
	failure->strides = NULL;
}

static void failure_free(struct failure *failure)
{
	future_drop(failure->future);
	keep_only_hull(failure);
}

static void forget_seen(struct failures *failures)
{
	size_t kept = 0;

	for (size_t i = 0; i < failures->count; i++) {
		struct failure *failure = &failures->all[i];

		if (failure->future->seen && !failure->stands_for_more)
			failure_free(failure);
		else
			failures->all[kept++] = *failure;
	}
	failures->count = kept;
}

static void keep_strides(struct failure *failure, const struct strides *strides)
{
	size_t extent = strides->run;

	for (size_t d = 0; d < strides->dims; d++)
		extent += (strides->dim[d].count - 1) * strides->dim[d].step;
	failure->hull = interval_at(strides->base, extent);
	if ((failure->strides = memory_zalloc(1, sizeof(*strides))))
		*failure->strides = *strides;
}

static void keep_intervals(struct failure *failure, const struct op *op)
{
	size_t count = intervals_of(op, everything, NULL);

	if (!(failure->intervals = memory_zalloc(count, sizeof(*failure->intervals))))
		return;
	failure->interval_count = intervals_of(op, everything, failure->intervals);
	failure->hull = (struct interval){UINTPTR_MAX, 0};
	for (size_t i = 0; i < count; i++)
		failure->hull = hull_of(failure->hull, failure->intervals[i]);
}

/* The buffers of a call that was refused are not known, so it counts for all memory. */
static struct failure failure_of(struct op *op)
{
	struct failure failure = {.future = future_hold(&op->future), .hull = everything};

	if (op->refused)
		return failure;
	if (strides_of(op))
		keep_strides(&failure, strides_of(op));
	else
		keep_intervals(&failure, op);
	return failure;
}

void failures_add(struct failures *failures, struct op *op)
{
	struct failure failure = failure_of(op);

	forget_seen(failures);
	if (failures->count < FAILURES_MAX) {
		failures->all[failures->count++] = failure;
		return;
	}

	/* The oldest makes room for the second, so that the newest, which the program may be about
	 * to see, stay apart. */
	struct failure *first = &failures->all[0], *second = &failures->all[1];
	first->hull = hull_of(first->hull, second->hull);
	first->stands_for_more = true;
	keep_only_hull(first);
	failure_free(second);
	memmove(second, second + 1, (FAILURES_MAX - 2) * sizeof(*second));
	failures->all[FAILURES_MAX - 1] = failure;
}

void failures_free(struct failures *failures)
{
	while (failures->count)
		failure_free(&failures->all[--failures->count]);
}

static bool failure_touches(const struct failure *failure, struct interval asked)
{
	if (failure->strides)
		return strides_overlap(failure->strides, asked);
	for (size_t i = 0; failure->intervals && i < failure->interval_count; i++)
		if (overlap(failure->intervals[i], asked))
			return true;
	return !failure->intervals && overlap(failure->hull, asked);
}

size_t failures_find(struct failures *failures, const void *memory, size_t bytes,
		     tutti_future **found)
{
	size_t count = 0;

	forget_seen(failures);
	for (struct failure *at = failures->all; at < failures->all + failures->count; at++) {
		if (memory && !failure_touches(at, interval_at(memory, bytes)))
			continue;
		at->stands_for_more = false;
		found[count++] = at->future;
	}
	return count;
}
