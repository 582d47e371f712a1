/* The process's cache of pinned host memory. Any thread may call these. */
#ifndef GPU_CUDA_PINNED_H
#define GPU_CUDA_PINNED_H

#include "gpu/cuda/device.h"
#include "runtime/base/list.h"
#include "runtime/base/table.h"

struct pinned {
	struct table_entry entry; /* by its address, while a user has it */
	char *memory;
	size_t bytes;
	struct list link;     /* while it is cached */
	struct device *maker; /* in whose context it was allocated */
	struct event event;   /* if a stream may still be using it */
};

/* Neither ever frees, which could wait for a kernel. NULL on failure. */
struct pinned *pinned_take(struct device *device, size_t bytes, struct error *error);
void pinned_return(struct pinned *block);

/* Holds off further frees, or stops doing so. Neither waits for one that is under way. */
void pinned_hold(bool held);
/* Once this has been false during a hold, no free is under way until that ends. */
bool pinned_is_freeing(void);

#endif
