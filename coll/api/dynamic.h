/* Gathering blocks whose sizes only their owners know: first the sizes, then the blocks. */
#ifndef COLL_API_DYNAMIC_H
#define COLL_API_DYNAMIC_H

#include "coll/run/submit.h"

struct gathering {
	int line;
	size_t count; /* this rank's */
	size_t *counts;
};

/* For scripts. Gathers `own`, which holds whole items of `item` bytes. It leaves a tutti_gathered
 * that counts items in op->result. */
co_result gather_dynamic(struct gathering *co, struct op *op, struct span own, size_t item);

/* NULL unless the future is of this kind and has succeeded. */
const void *result_of(const tutti_future *future, tutti_kind kind);

#endif
