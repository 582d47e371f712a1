/* The staging backend, which copies device buffers through pinned host memory and runs the host
 * algorithms on the copies. coll/backend.h describes the three functions. */
#ifndef GPU_STAGING_STAGING_H
#define GPU_STAGING_STAGING_H

#include "gpu/device_op.h"

extern const struct device_backend staging_backend;

bool staging_begin_chunk(struct chunk *chunk);
bool staging_end_chunk(struct chunk *chunk);
bool staging_post(struct op *op, const struct message *message);

#endif
