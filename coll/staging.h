/* What happens to a window before and after the algorithm: several local buffers become one, and
 * with options.precise, halves become floats. */
#ifndef COLL_STAGING_H
#define COLL_STAGING_H

#include "coll/op.h"

static inline bool staging_needed(const struct op *op)
{
	return op->precise || op->local_count > 1;
}

/* Points the lane's `in` and `out` at scratch memory where needed. False without memory. */
bool staging_before(struct lane *lane);

/* `computed` is block 0 of the `out` that the algorithm saw, and the lane's is the user's again. */
void staging_after(struct lane *lane, struct span computed);

#endif
