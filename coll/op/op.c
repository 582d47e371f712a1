/* The memory of an operation, and the refusal of its arguments. */
#include "coll/op/op.h"

#include <errno.h>

void *scratch_take(struct pool *pool, struct scratch **list, size_t bytes)
{
	struct scratch *memory =
		bytes > SIZE_MAX / 2 ? NULL : pool_take(pool, sizeof(*memory) + bytes);

	if (!memory)
		return NULL;
	memory->next = *list;
	memory->bytes = sizeof(*memory) + bytes;
	*list = memory;
	return memory->data;
}

bool op_invalid(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_vset(error_last(), TUTTI_INVALID, format, args);
	va_end(args);
	return false;
}

void *op_alloc(struct op *op, size_t count, size_t size)
{
	size_t bytes;
	void *memory = __builtin_mul_overflow(count, size, &bytes)
			       ? NULL
			       : scratch_take(&op->future.runtime->pool, &op->memory, bytes);

	if (!memory && op->call.context)
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	else if (!memory)
		error_set(error_last(), TUTTI_NO_MEMORY, "there is no memory for its description");
	return memory;
}
