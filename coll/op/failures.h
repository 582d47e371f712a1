/* A world remembers the operations that have failed, and the memory that they touched, until the
 * program has seen the failure. tutti_quiesce reports those that it has not. */
#ifndef COLL_OP_FAILURES_H
#define COLL_OP_FAILURES_H

#include "runtime/future/future.h"

enum {
	/* Past this many, further ones are reported as the first, for all memory between them. */
	FAILURES_MAX = 256
};

struct interval {
	uintptr_t start, end;
};

struct failure {
	tutti_future *future;
	struct interval hull;
	struct interval *intervals; /* the exact ones, or NULL if `hull` has to do */
	size_t interval_count;
	bool stands_for_more; /* so it is reported even if its own future has been seen */
};

struct failures {
	size_t count;
	struct failure all[FAILURES_MAX]; /* oldest first */
};

struct op;

/* For an operation that is about to finish with a failure. */
COLD void failures_add(struct failures *failures, struct op *op);
void failures_free(struct failures *failures);

#endif
