/* The device part of an operation, and the interface of the backends that can run it. A device_op
 * lives in the operation's memory. It keeps the future pending while any of Tutti's streams may
 * still touch the user's buffers. */
#ifndef GPU_DEVICE_OP_H
#define GPU_DEVICE_OP_H

#include "coll/op/op.h"
#include "gpu/cuda/fence.h"

struct device_op;

/* A world's device state, which is created when the world first needs it. */
struct device_world {
	const struct device_backend *const *backends; /* by preference, up to a NULL */
	struct fences fences;
	struct list streams;       /* staging's pool of copy streams */
	struct list launches;      /* NCCL launches that are not enqueued yet, in call order */
	struct list communicators; /* NCCL communicators whose threads have not been joined */
};

/* One way to run an operation on device memory. gpu/backend.c has the table of them. */
struct device_backend {
	tutti_backend id;
	/* Optional. Whether the backend needs this collective although it has no device buffer. */
	bool (*demands)(const struct op *op, bool has_host_memory);
	/* Runs inside the user's call. `local` is set for an operation that is not a collective,
	 * and `stream` is options.stream. Returning false fails the operation with `error`. */
	bool (*prepare)(struct device_op *work, bool local, void *stream, struct error *error);
	/* A coroutine. If op->backend is not `id` when it returns, the next backend is tried. */
	co_result (*run)(struct device_op *work);
	/* The operation has failed, and no fence can tell when its work on `stream` ends. The
	 * backend must keep the buffers from being released before then. */
	void (*drain)(struct device_op *work, struct stream stream);
	/* Every backend gets `stop` when the operation ends, and `release` once the device has
	 * finished with the buffers, whether or not that backend has run. */
	void (*stop)(struct device_op *work);
	void (*release)(struct device_op *work);
	void (*close_group)(tutti_group *group); /* optional */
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
	struct stream stream; /* without a handle if it is the user's, and holds no buffer */
};

struct device_op {
	struct op *op;
	struct device_world *world;

	uint64_t devices;    /* a bit for each that has a buffer */
	struct device *only; /* if one has them all */
	bool has_host_memory;
	struct event *ready; /* in the caller's streams, at the call */
	size_t ready_count;

	const struct device_backend *const *backend; /* the one that is running it */
	bool negotiating; /* the ranks have not agreed on a backend yet */
	int line;
	struct substep staging;
	co_result (*script)(struct op *); /* the operation's own */
	struct waiter wake;               /* its task resumes the script, if that is `attentive` */
	bool resumable;

	struct nccl_launch *launch;       /* if it may go to NCCL */
	struct copy_stream *copy_streams; /* one for each device, from the first copy on */
	struct windows *windows;          /* of a dense collective */
	struct fetch *fetch;              /* of a script's inputs */
	struct list pipelines;

	struct list fences;
	unsigned holds; /* on the buffers, beside the fences */
	bool enqueued;  /* all that it has to do on devices */
	bool ended;
	bool failed_here; /* so that `outcome` is only a reason, and no whole message */
	tutti_future *when_enqueued;
	struct error outcome; /* TUTTI_OK until it fails, here or in any other way */
};

/* The operation ends soon, with this reason, unless it has failed already. */
COLD void device_op_fail(struct device_op *work, const struct error *reason);

/* Makes a stream of ours wait for the caller's. False after device_op_fail. */
bool device_op_wait_ready(struct device_op *work, struct stream stream);

/* The waiter waits for the work so far on a stream of ours, and so does the future. */
void device_op_fence(struct device_op *work, struct stream stream, struct waiter *waiter);
/* Only the waiter waits for this mark, which is taken over. */
void device_op_await(struct device_op *work, struct event event, struct waiter *waiter);

void device_op_wake(struct device_op *work);
void device_op_set_enqueued(struct device_op *work);
/* A reference to a future that succeeds when it is enqueued, or has ended. */
tutti_future *device_op_when_enqueued(struct device_op *work);
void device_op_drop_hold(struct device_op *work);

/* Attaches a new device_op to `op`. Returns NULL, with the thread's last error set, on failure. */
struct device_op *device_op_new(struct op *op, struct device_world *world);

/* The `detain` of coll/backend.h. */
void device_op_end(struct op *op, tutti_status status, const char *message);

#endif
