/* A pair is a private group of a sender, which is its rank 0, and a receiver. A message between
 * their devices is a broadcast on it, and so gets NCCL or IPC as any collective does. Each
 * direction has its own pair, so that the sender alone decides the order of its calls. */
#ifndef GPU_BYPASS_PAIR_H
#define GPU_BYPASS_PAIR_H

#include "gpu/device_op.h"

/* Returns the pair of two ranks of `parent`, which owns it. It is NULL if the world has as many
 * pairs as it may, or memory has run out. */
tutti_group *pair_find(tutti_group *parent, int sender, int receiver);

/* Starts a broadcast of device memory that is ready for use. Returns NULL without memory. */
tutti_future *pair_broadcast(tutti_group *pair, struct device *device, struct span buffer);

void pairs_close(tutti_group *parent);

#endif
