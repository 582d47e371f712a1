/* Gathers blocks whose sizes only their owners know: first the sizes, and then the blocks. */
#ifndef COLL_API_DYNAMIC_H
#define COLL_API_DYNAMIC_H

#include "coll/run/submit.h"

struct gathering {
	int line;
	size_t count; /* this rank's number of items */
	size_t *counts;
};

/* A coroutine for an operation's script. It gathers `own`, which holds whole items of `item` bytes,
 * from all ranks. It leaves a tutti_gathered in op->result, whose counts are in items. */
co_result gather_dynamic(struct gathering *co, struct op *op, struct span own, size_t item);

/* Returns the operation's result, or NULL unless the future is of this kind and has succeeded. */
const void *result_of(const tutti_future *future, tutti_kind kind);

#endif
