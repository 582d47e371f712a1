/* The request and the checks that all forms of the dense collectives share. */
#ifndef COLL_API_COLLECTIVES_H
#define COLL_API_COLLECTIVES_H

#include "coll/op/check.h"
#include "coll/run/submit.h"

#define NO_OP TUTTI_SUM /* for a kind that does not reduce */

struct collective {
	struct request request;
	const void *in;
	void *out;
	size_t count;
	tutti_type type;
	tutti_op op;
	int root;
	const struct plan *plan; /* if the group has one for this call */
};

/* Checks the type, and the reduction and the root if the kind has them. */
bool describe_elements(struct op *op, const struct collective *call);
/* Checks an array with a count for each rank, copies it, and cuts `side` into blocks that long. */
bool describe_counts(struct op *op, struct blocks *side, const char *name, const size_t *counts,
		     size_t *copy);
/* Checks that `in` and `out` are apart or in place. */
bool describe_overlap(struct op *op);

#endif
