/* What the ways of making a group share. */
#ifndef COLL_GROUP_SUBGROUPS_H
#define COLL_GROUP_SUBGROUPS_H

#include "coll/op/check.h"
#include "coll/run/submit.h"

/* The state of such an operation starts with this. */
struct making {
	int line;
	tutti_group **out;
	tutti_group *made;
	int *members; /* by the parent's ranks */
	int count;
	int color; /* of a split */
};

struct making_request {
	struct request request;
	tutti_group **out;
};

/* Starts the description, with a zeroed state of `bytes` and room for all the parent's ranks. */
bool making_begin(struct op *op, const struct making_request *request, size_t bytes);
void making_refused(tutti_group *parent, const struct request *request);

/* Makes the group with this context id, if this rank is a member. `number` goes into the default
 * name. */
void making_finish(struct op *op, uint64_t id, uint64_t number);

#endif
