/* The code that create, join, split, shrink, grow and recover share to make a group. */
#ifndef COLL_API_SUBGROUPS_H
#define COLL_API_SUBGROUPS_H

#include "coll/op/check.h"
#include "coll/run/submit.h"

/* The state of an operation that makes a group starts with this struct. */
struct making {
	int line;
	tutti_group **out;
	tutti_group *made;
	int *members; /* numbered as in the parent group */
	int count;
	int newcomers;        /* so many world ranks follow those `count` members */
	bool succeeds_parent; /* a grow or a recover, whose group is an overlay and keeps the name
			       */
	int color;            /* of a split */
};

/* The arguments of all the calls that make a group. */
struct making_request {
	struct request request;
	tutti_group **out;
	const int *ranks; /* of a create or a join */
	size_t n;
	int color, key; /* of a split */
};

/* Starts to describe the operation. It allocates a zeroed state of `bytes`, and a `members` array
 * that can hold all the parent's ranks and any newcomers. */
bool making_begin(struct op *op, const struct request *request, size_t bytes);
void making_refused(tutti_group *parent, const struct request *request);

/* Makes the group with this context id, if this rank is a member. `number` goes into the default
 * name. */
void making_finish(struct op *op, uint64_t id, uint64_t number);

#endif
