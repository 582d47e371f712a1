/* Every public call describes itself in a request, which is submitted here and becomes an
 * operation.
 */
#ifndef COLL_RUN_SUBMIT_H
#define COLL_RUN_SUBMIT_H

#include "coll/run/run.h"

struct request;

/* Checks a request's arguments, and fills in the operation. False after op_invalid or op_alloc. */
typedef bool describe_fn(struct op *, const struct request *);

/* What a public call says. A form that needs more puts this first in a struct of its own. */
struct request {
	tutti_kind kind;
	bool local; /* it is not in the call order of the group's collectives */
	describe_fn *describe;
	/* Optional: what must happen even if it is refused, or if there is no memory for it. */
	void (*refused)(tutti_group *, const struct request *);
	const tutti_options *options;
};

tutti_future *op_submit(tutti_group *group, const struct request *request);

/* The same, for a caller that holds the lock. `devices` is what backend_is_present has said. `sent`
 * is 0 unless the fast path has been tried, and then is as fast_collective has left it. */
tutti_future *op_submit_locked(tutti_group *group, const struct request *request, bool devices,
			       unsigned sent);

/* Starts an operation on host memory in a pending future that has the size of a struct op. */
void op_submit_deferred(tutti_group *group, const struct request *request, tutti_future *future,
			int64_t posted_at);

/* Polls the loop up to `passes` times. It stops when the group has no pending collective, since any
 * frame that it read beyond those would have to be copied and kept. */
void group_drain(tutti_group *group, int passes);

#endif
