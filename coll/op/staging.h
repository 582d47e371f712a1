/* What happens to a window of a staged operation before and after the algorithm: device memory is
 * replaced by a copy, several local buffers become one, with options.precise halves become floats,
 * and the terms of an average become wide. */
#ifndef COLL_OP_STAGING_H
#define COLL_OP_STAGING_H

#include "coll/op/op.h"

/* Points the lane's `in` and `out` at other memory where needed. False without memory, and when a
 * back end keeps the lane waiting. */
bool staging_before(struct lane *lane);
/* The part of that which follows the back end's. */
bool staging_convert(struct lane *lane);
/* The conversion itself, which average_run calls once it knows whether the window is wide. */
bool staging_load(struct lane *lane);

void staging_after(struct lane *lane);

/* How many blocks the input of a reduction has. */
static inline int staging_inputs(const struct lane *lane)
{
	return lane->op->future.kind == TUTTI_KIND_REDUCE_SCATTER ? lane->size : 1;
}

/* The same window of another local buffer. */
static inline struct span staging_local(const struct lane *lane, const struct blocks *like,
					size_t local, int index)
{
	struct blocks blocks = *like;

	blocks.all.data = lane->locals[local];
	return block(&blocks, index);
}

#endif
