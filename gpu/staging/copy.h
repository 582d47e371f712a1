/* An operation's copies between its buffers and pinned memory. A buffer may be on any device, or on
 * the host. A failure fails the operation. */
#ifndef GPU_STAGING_COPY_H
#define GPU_STAGING_COPY_H

#include "gpu/device_op.h"

void copy_load(struct device_op *work, char *pinned, struct span buffer);
void copy_store(struct device_op *work, struct span buffer, const char *pinned);

/* Reads back, and waits for, plain device memory that copy_store has written. For an operation
 * whose copies have all ended. False if the device has failed. */
bool copy_back(struct device_op *work, char *pinned, struct span buffer);

/* Has to follow copies before the loop goes on. The waiter then waits for them. */
void copies_fence(struct device_op *work, struct waiter *waiter);

void copy_streams_return(struct device_op *work);
void copy_streams_free(struct device_world *world);

#endif
