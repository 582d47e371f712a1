/* The device part of an operation, and the interface of the backends that can run it. A device_op
 * lives in the operation's memory. It keeps the future pending while any of Tutti's streams may
 * still touch the user's buffers. */
#ifndef GPU_DEVICE_OP_H
#define GPU_DEVICE_OP_H

#include "coll/run/run.h"
#include "gpu/cuda/fence.h"

struct device_op;

/* A world's device state, which is created when the world first needs it. */
struct device_world {
	const struct device_backend *const *backends; /* by preference, up to a NULL */
	struct fences fences;
	struct pooled_stream *streams[DEVICES_MAX]; /* staging's copy streams, or NULL */
	struct list launches;      /* NCCL launches that are not enqueued yet, in call order */
	struct list communicators; /* NCCL communicators whose threads have not been joined */
};

/* One way to run an operation on device memory. gpu/backend.c has the table of them. */
struct device_backend {
	tutti_backend id;
	/* Runs inside the user's call. `local` is set for an operation that is not a collective,
	 * and `stream` is options.stream. Returning false fails the operation with `error`. */
	bool (*prepare)(struct device_op *work, bool local, void *stream, struct error *error);
	/* A coroutine. If op->backend is not `id` when it returns, the next backend is tried. */
	co_result (*run)(struct device_op *work);
	/* Every backend gets `stop` when the operation ends, and `release` once the device has
	 * finished with the buffers, whether or not that backend has run. */
	void (*stop)(struct device_op *work);
	void (*release)(struct device_op *work);
	void (*close_world)(struct device_world *world);
};

#define EACH_BACKEND(at, table) for (const struct device_backend *const *at = (table); *at; at++)

/* The state of a coroutine that keeps all its variables elsewhere. */
struct substep {
	int line;
};

struct op_fence {
	struct fence fence;
	struct list in_op;
	struct device_op *work;
	struct waiter *waiter;
	/* It has no handle for a user's stream, whose fence does not keep the buffers in use. */
	struct stream stream;
};

struct device_op {
	struct op *op;
	struct device_world *world;

	uint64_t devices;    /* a bit for each device that holds a buffer */
	struct device *only; /* the device that holds all buffers, or NULL */
	bool has_host_memory;
	struct event *ready; /* recorded in the user's streams during the call */
	size_t ready_count;

	const struct device_backend *const *backend; /* the one that is running it */
	bool negotiating; /* the ranks have not agreed on a backend yet */
	int line;
	struct substep staging;
	co_result (*script)(struct op *); /* the operation's own script, or NULL */
	/* Its task resumes the operation while `resumable` is set. */
	struct waiter wake;
	bool resumable;
	struct timer poll; /* see device_op_wake_after */

	struct nccl_launch *launch;       /* NULL unless NCCL may run it */
	struct copy_stream *copy_streams; /* a list, with one for each device and direction */
	struct staged *staged;            /* the staging state of a dense collective */
	struct fetch *fetch;              /* the staging state of a script's inputs */
	struct list pipelines;

	struct list fences;
	/* Set by a backend whose kernels may wait for a peer forever, so that its stream cannot be
	 * synchronized. It becomes true once no kernel is running. */
	const atomic_bool *drained;
	bool unfenced; /* a kernel may have no fence after it, so the buffers wait for `drained` */
	bool enqueued; /* all of its device work is on streams */
	bool ended;
	bool failed_here; /* `outcome` holds only the reason, without the operation's name */
	tutti_future *when_enqueued; /* optional: a promise that succeeds once `enqueued` is set */
	struct error outcome;        /* TUTTI_OK until the operation fails */
};

/* Fails the operation with `reason`, unless it has failed already. It ends in a later task. */
COLD void device_op_fail(struct device_op *work, const struct error *reason);

/* Makes one of Tutti's streams wait for the `ready` events. Returns false if that fails the
 * operation. */
bool device_op_wait_ready(struct device_op *work, struct stream stream);

/* Makes both `waiter` and the future wait for the work enqueued so far on one of Tutti's
 * streams. */
void device_op_fence(struct device_op *work, struct stream stream, struct waiter *waiter);
/* Makes `waiter` wait for `event`, and takes ownership of the event. The future waits too if the
 * event was recorded in one of Tutti's streams. For a user's stream, `stream` is all zero. */
void device_op_await(struct device_op *work, struct event event, struct stream stream,
		     struct waiter *waiter);

void device_op_wake(struct device_op *work);
/* For polling a condition that has no notification. `delay` is in nanoseconds. */
void device_op_wake_after(struct device_op *work, int64_t delay);
void device_op_set_enqueued(struct device_op *work);

/* Attaches a new device_op to `op`. Returns NULL, with the thread's last error set, on failure. */
struct device_op *device_op_new(struct op *op, struct device_world *world);

/* Implements `release` of coll/backend.h. */
void device_op_end(struct op *op, tutti_status status, const char *message);

#endif
