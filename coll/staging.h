/* What happens to a window of a staged operation before and after the algorithm: device memory is
 * replaced by a copy, several local buffers become one, and with options.precise, halves become
 * floats. */
#ifndef COLL_STAGING_H
#define COLL_STAGING_H

#include "coll/op.h"

/* Points the lane's `in` and `out` at other memory where needed. False without memory, and when a
 * back end keeps the lane waiting. */
bool staging_before(struct lane *lane);
/* The part of that which follows the back end's. */
bool staging_convert(struct lane *lane);

void staging_after(struct lane *lane);

#endif
