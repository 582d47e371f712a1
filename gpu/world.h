/* What a world keeps for devices, from the first time that it meets one. */
#ifndef GPU_WORLD_H
#define GPU_WORLD_H

#include "coll/group/world.h"
#include "gpu/fence.h"

struct device_world {
	struct fences fences;
	struct list streams;       /* for copies: see staging/copy.c */
	struct list launches;      /* that may yet go to NCCL, in call order */
	struct list communicators; /* until their threads have ended */
};

/* NULL on failure. */
struct device_world *device_world_of(struct world *world, struct error *error);

#endif
