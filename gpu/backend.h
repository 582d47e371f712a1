/* The table through which coll/ reaches gpu/. coll/backend.h describes its members. */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include "gpu/device_op.h"

extern const struct backend cuda_backend;

/* Whether the backend that the settings ask for can be had. For NCCL, it initialises CUDA. */
bool backend_check(const struct settings *settings, struct error *error);

/* Returns the world's device state, which the first call creates, or NULL on failure. */
struct device_world *device_world_of(struct world *world, struct error *error);

#endif
