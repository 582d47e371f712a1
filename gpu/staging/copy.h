/* Copies between an operation's buffers and pinned memory. A buffer may be on any device or on the
 * host. A copy that fails makes the operation fail. */
#ifndef GPU_STAGING_COPY_H
#define GPU_STAGING_COPY_H

#include "gpu/device_op.h"

enum direction {
	LOAD, /* from the buffer to pinned memory */
	STORE
};

void copy_enqueue(struct device_op *work, enum direction direction, struct span buffer,
		  char *pinned);

/* Synchronously reads back contiguous device memory that a STORE has written. All of the
 * operation's copies must have finished. Returns false if the device has failed. */
bool copy_back(struct device_op *work, char *pinned, struct span buffer);

/* Makes `waiter` wait for the copies enqueued so far. Call it after any copy, before returning to
 * the loop. */
void copies_fence(struct device_op *work, struct waiter *waiter);

void copy_streams_return(struct device_op *work);
void copy_streams_free(struct device_world *world);

#endif
