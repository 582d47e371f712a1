/* Finds out where an operation's buffers are, and records the events that it must wait for. */
#ifndef GPU_EXAMINE_H
#define GPU_EXAMINE_H

#include "gpu/device_op.h"

struct examination {
	/* The caller sets these. */
	void *stream;      /* options.stream */
	bool needs_device; /* a call without buffers takes the thread's current device */

	/* These go into the fields of struct device_op that have the same names. */
	uint64_t devices;
	bool has_host_memory;
	struct device *only, *current;
	struct pair *places;
	size_t place_count;
	struct event *ready[DEVICES_MAX + 1];
	size_t ready_count;
	struct stream captured;

	bool residual_is_on_device;
	struct error failure; /* TUTTI_OK unless the driver has failed or a stream is refused */
};

/* Runs inside the user's call, and releases the lock while it calls the driver. Returns false, with
 * the thread's last error set, if the call must be refused. */
bool examine(struct op *op, struct examination *found);

#endif
