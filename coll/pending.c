/* Finds the pending work on a range of memory, by scanning, so that it costs submit nothing. */
#include "coll/op.h"
#include "runtime/compose.h"

static bool overlaps(uintptr_t start, uintptr_t end, const struct range *asked)
{
	return MAX(start, asked->start) < MIN(end, asked->end);
}

static bool side_touches(const struct blocks *side, const struct range *asked)
{
	struct span run;

	for (struct span rest = side->all; blocks_present(side) && rest.size;
	     rest = span_after(rest, run.size)) {
		run = span_run(rest);
		if (overlaps(span_offset(run), span_offset(run) + run.size, asked))
			return true;
	}
	return false;
}

static bool touches(const struct op *op, const struct range *asked)
{
	if (!op->ranges)
		return side_touches(&op->in, asked) || side_touches(&op->out, asked);
	for (size_t i = 0; i < op->range_count; i++)
		if (overlaps(op->ranges[i].start, op->ranges[i].end, asked))
			return true;
	return false;
}

/* Counts them, and lists them in `found` unless that is NULL. */
static size_t find(const tutti_runtime *runtime, const void *memory, size_t bytes,
		   tutti_future **found)
{
	uintptr_t start = (uintptr_t)memory;
	struct range asked = {.start = start, .end = start + MIN(bytes, UINTPTR_MAX - start)};
	size_t count = 0;

	LIST_EACH(at, &runtime->pending) {
		struct op *op = op_of(OWNER(at, tutti_future, link));

		if (!op || (memory && !touches(op, &asked)))
			continue;
		if (found)
			found[count] = &op->future;
		count++;
	}
	return count;
}

size_t tutti_pending(const tutti_group *group, const void *memory, size_t bytes)
{
	if (!group)
		return 0;
	runtime_lock(group->runtime);

	size_t count = find(group->runtime, memory, bytes, NULL);
	runtime_unlock(group->runtime);
	return count;
}

tutti_future *tutti_quiesce(tutti_group *group, const void *memory, size_t bytes)
{
	if (!group)
		return future_constant(FAILURE_NULL_GROUP);

	tutti_runtime *runtime = group->runtime;
	runtime_lock(runtime);

	tutti_future **found =
		memory_zalloc(find(runtime, memory, bytes, NULL), sizeof(tutti_future *));
	tutti_future *all = found ? compose_all(runtime, found, find(runtime, memory, bytes, found))
				  : future_constant(FAILURE_NO_MEMORY);
	runtime_leave(runtime);
	memory_free(found);
	return all;
}
