/* Copies between an operation's buffers and the stages of its pipelines. A buffer may be on any
 * device or on the host. A copy that fails makes the operation fail. */
#ifndef GPU_STAGING_COPY_H
#define GPU_STAGING_COPY_H

#include "gpu/device_op.h"

enum direction {
	LOAD, /* from the buffer to a stage */
	STORE
};

/* Notes a copy. One within host memory is made at once. */
void copy_enqueue(struct device_op *work, enum direction direction, struct span buffer,
		  char *stage);

struct copy_options {
	bool pageable;  /* the stage is not pinned */
	bool essential; /* see struct op_fence */
};

/* Hands the noted copies to the driver thread, and makes `waiter` wait for them. Call it after any
 * copy, before returning to the loop. */
void copies_fence(struct device_op *work, struct waiter *waiter, struct copy_options options);

void copy_streams_return(struct device_op *work);
void copy_streams_free(struct device_world *world);

#endif
