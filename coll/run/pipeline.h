/* Decides how many chunks of an operation are in flight. Ranks need not agree on that: each starts
 * the chunks in order, so the oldest unfinished one is always running on all of them. */
#ifndef COLL_RUN_PIPELINE_H
#define COLL_RUN_PIPELINE_H

#include "coll/op/op.h"

/* The chunks that the operation should have in flight now, if it has that many left. */
size_t pipeline_depth(const struct op *op);

#endif
