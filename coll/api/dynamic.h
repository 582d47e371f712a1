/* Gathers blocks whose sizes only their owners know: first the sizes, and then the blocks. */
#ifndef COLL_API_DYNAMIC_H
#define COLL_API_DYNAMIC_H

#include "coll/run/submit.h"

struct gathering {
	int line;
	const void *in;     /* this rank's items */
	size_t count, item; /* their number, and the size of each */
	size_t *counts;
};

/* A script, or a coroutine for one, whose op->state starts with a struct gathering. It gathers the
 * items of all ranks, and leaves a tutti_gathered in op->result, whose counts are in items. */
co_result gather_dynamic(struct op *op);

/* Returns the operation's result, or NULL unless the future is of this kind and has succeeded. */
const void *result_of(const tutti_future *future, tutti_kind kind);

#endif
