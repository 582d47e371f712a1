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
	struct event *event;   /* completes when the user's stream has finished with it; or NULL */
	bool for_staging;      /* it counts against the limit of staging */
};

/* These three make no driver call. pinned_take returns a cached block that has at least `bytes`, or
 * NULL. pinned_reserve returns whether staging may pin `count` more blocks of that size within
 * `limit`. If so, pinned_grow must follow for each. */
struct pinned *pinned_take(size_t bytes);
void pinned_return(struct pinned *block);
bool pinned_reserve(size_t count, size_t bytes, size_t limit);

/* Adds a reserved block to the cache. If that fails, or `device` is NULL, it only ends the
 * reservation. */
void pinned_grow(struct device *device, size_t bytes);

/* Starts or ends a hold, during which no new cuMemFreeHost begins. It does not wait for one that is
 * in progress. */
void pinned_hold(bool held);
/* Whether a free is in progress. If it returns false during a hold, none runs until the hold
 * ends. */
bool pinned_is_freeing(void);

#endif
