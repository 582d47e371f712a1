/* The table through which coll/ reaches gpu/. coll/backend.h describes its members. */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include "gpu/device_op.h"

extern const struct backend cuda_backend;

/* Returns the world's device state, which the first call creates, or NULL on failure. */
struct device_world *device_world_of(struct world *world, struct error *error);

#endif
