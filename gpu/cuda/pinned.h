/* The process's cache of pinned host memory. Any thread may call these functions. */
#ifndef GPU_CUDA_PINNED_H
#define GPU_CUDA_PINNED_H

#include "gpu/cuda/device.h"
#include "runtime/base/table.h"

struct pinned {
	struct table_entry entry; /* keyed by address, while a user holds the block */
	char *memory;
	size_t bytes;
	struct pinned *next;   /* while it is cached */
	struct device *device; /* the device whose context allocated it */
	struct event event;    /* completes when the user's stream has finished with it */
};

/* Neither function frees pinned memory, which could wait for a kernel. pinned_take returns NULL on
 * failure. */
struct pinned *pinned_take(struct device *device, size_t bytes, struct error *error);
void pinned_return(struct pinned *block);

/* Starts or ends a hold, during which no new cuMemFreeHost begins. It does not wait for one that is
 * in progress. */
void pinned_hold(bool held);
/* Whether a free is in progress. If it returns false during a hold, none runs until the hold
 * ends. */
bool pinned_is_freeing(void);

#endif
