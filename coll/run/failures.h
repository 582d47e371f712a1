/* A world remembers the operations that have failed, and the memory that they touched, until the
 * program has seen the failure. tutti_quiesce reports those that it has not. */
#ifndef COLL_RUN_FAILURES_H
#define COLL_RUN_FAILURES_H

#include "coll/op/op.h"

bool op_touches(const struct op *op, const void *memory, size_t bytes);

/* Records an operation that is about to finish with a failure. */
COLD void failures_add(struct failures *failures, struct op *op);
/* Lists the failures that the program has not seen and that touch the memory, or any if that is
 * NULL. Returns how many there are. */
size_t failures_find(struct failures *failures, const void *memory, size_t bytes,
		     tutti_future **found);
void failures_free(struct failures *failures);

#endif
