/* Finds the operations that use a range of memory: those that are pending, and those whose failure
 * the program has not seen. It scans the pending ones, so posting needs no index. */
#include "coll/run/failures.h"
#include "coll/run/run.h"
#include "runtime/future/compose.h"

/* Counts the pending operations, and lists them in `found` unless that is NULL. */
static size_t find(tutti_runtime *runtime, const void *memory, size_t bytes, tutti_future **found)
{
	size_t count = 0;

	runtime_start_deferred(runtime);
	LIST_EACH(at, &runtime->pending) {
		struct op *op = op_of(OWNER(at, tutti_future, link));

		if (!op || (memory && !op_touches(op, memory, bytes)))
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

	struct failures *failures = &group->world->failures;
	size_t pending = find(runtime, memory, bytes, NULL); /* this may add failures */
	tutti_future **found = memory_zalloc(failures->count + pending, sizeof(tutti_future *));
	tutti_future *all = future_constant(FAILURE_NO_MEMORY);
	if (found) {
		size_t failed = failures_find(failures, memory, bytes, found);

		all = compose_join(runtime, found,
				   failed + find(runtime, memory, bytes, found + failed), false);
	}
	runtime_leave(runtime);
	memory_free(found);
	return all;
}
