/* The device part of an operation, and the interface of the backends that can run it. A device_op
 * lives in the operation's memory. It keeps the future pending while any of Tutti's streams may
 * still touch the user's buffers. */
#ifndef GPU_DEVICE_OP_H
#define GPU_DEVICE_OP_H

#include "coll/run/run.h"
#include "coll/sort.h"
#include "gpu/cuda/fence.h"

struct device_op;

/* A world's device state, which is created when the world first needs it. */
struct device_world {
	const struct device_backend *const *backends; /* by preference, up to a NULL */
	struct fences fences;
	struct pooled_stream *streams[DEVICES_MAX]; /* staging's copy streams, or NULL */
	struct stream ipc_streams[DEVICES_MAX];     /* only the driver thread uses them */
	struct communicator *orphan; /* of a released group that had lost a rank, or NULL */
	unsigned pair_count;
	struct list launches;      /* NCCL launches that are not enqueued yet, in call order */
	struct list communicators; /* NCCL communicators whose threads have not been joined */
};

/* A group's device state, which is created when the group first needs it. */
struct device_group {
	struct nccl_group *nccl; /* NULL until the first launch */
	struct ipc_group *ipc;   /* NULL until IPC is first tried */
	bool lacks_nccl;         /* this rank has found that the group can never use it */
	struct rank_pair *pairs; /* a list: see bypass/pair.h */
	struct device
		*_Atomic pair_device; /* only of a pair: that of the buffer of its latest call */
	struct list staged; /* its staged collectives, in the order in which they started */
	struct timer stall; /* runs while some of those wait for pinned memory */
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
	 * finished with the buffers, whether or not that backend has run. In between, `salvage`
	 * runs whenever no fence is left, until it starts no new one. It is optional. */
	void (*stop)(struct device_op *work);
	void (*salvage)(struct device_op *work);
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
	bool watches_kernel; /* its gate follows a kernel that uses the buffers */
	bool essential;      /* its work is enqueued even if the operation fails first */
	size_t bytes;        /* of the struct that starts with this one */
};

struct device_op {
	struct op *op;
	struct device_world *world;

	uint64_t devices;    /* a bit for each device that holds a buffer */
	struct device *only; /* the device that holds all buffers, or NULL */
	bool has_host_memory;
	const struct pair *places; /* each buffer's address and device, sorted; NULL with `only` */
	size_t place_count;
	struct device *current; /* the thread's device, if NCCL needs one and no buffer tells */
	struct event **ready;   /* recorded in the user's streams during the call */
	size_t ready_count;
	struct stream captured; /* in place of those: the user's stream, which is being captured */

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
	struct ipc_op *ipc;               /* NULL unless IPC may run it */
	struct copy_stream *copy_streams; /* a list, with one for each device and direction */
	struct copies *copies;            /* a list of those that have no fence yet */
	struct staged *staged;            /* the staging state of a dense collective */
	struct fetch *fetch;              /* the staging state of a script's inputs */
	struct list pipelines;

	struct list fences;
	unsigned helpers;     /* pending operations of its own, which use its buffers */
	struct event *kernel; /* recorded after its NCCL kernel, or NULL */
	/* Set by a backend whose kernels may wait for a peer forever, so that its stream cannot be
	 * synchronized. It becomes true once no kernel is running. */
	const atomic_bool *drained;
	bool unfenced; /* a kernel may have no fence after it, so the buffers wait for `drained` */
	bool complete; /* it starts no more device work */
	bool awaited;  /* the user's call returns only once it has been launched */
	bool ended;
	bool lost_copy;   /* some of its device work has failed, or was never enqueued */
	bool failed_here; /* `outcome` holds only the reason, without the operation's name */
	tutti_future *when_enqueued; /* optional: see device_op_when_enqueued */
	struct error outcome;        /* TUTTI_OK until the operation fails */
};

/* Fails the operation with `reason`, unless it has failed already. It ends in a later task. */
COLD void device_op_fail(struct device_op *work, const struct error *reason);

/* Returns the device that holds `memory`, which is in one of the buffers, or TUTTI_NO_DEVICE. */
int device_op_locate(const struct device_op *work, const void *memory);

/* Makes one of Tutti's streams wait for the `ready` events. It does not run on the loop. */
bool device_op_wait_ready(const struct device_op *work, struct stream stream, struct error *error);

/* Returns a zeroed struct of `bytes` that starts with a fence. Without memory, it fails the
 * operation and returns NULL. */
void *device_op_new_fence(struct device_op *work, size_t bytes);
/* Starts such a fence, and frees it when it has ended. `waiter` waits for it. So does the future,
 * if the fence has work on a stream. */
void device_op_start_fence(struct op_fence *fence, struct waiter *waiter);
/* Makes `waiter` wait on the host for the first `count` of the `ready` events. */
void device_op_await_ready(struct device_op *work, size_t count, struct waiter *waiter);

/* Returns the event after a fence's work, or NULL if it has none yet. */
struct event *op_fence_event(const struct op_fence *fence);

void device_op_drop_helper(struct device_op *work);

void device_op_wake(struct device_op *work);
/* For polling a condition that has no notification. `delay` is in nanoseconds. */
void device_op_wake_after(struct device_op *work, int64_t delay);

/* Notes that the operation starts no more device work. */
void device_op_set_complete(struct device_op *work);
/* Whether all of the operation's device work is on streams, or it has failed. */
bool device_op_is_enqueued(const struct device_op *work);
/* Returns a new reference to a future that succeeds once that holds, or once an operation that was
 * `awaited` no longer is. */
tutti_future *device_op_when_enqueued(struct device_op *work);
/* Lets the user's call return, because NCCL will not launch the operation. */
void device_op_stop_awaiting(struct device_op *work);

/* Gives the group its device state, unless it has one. Without memory, it sets the thread's last
 * error and returns false. */
bool device_group_of(tutti_group *group);

/* Whether NCCL runs the kernels of all communicators in the order of their launches. The program's
 * own launches then keep their place only if Tutti's are made inside its calls. */
bool keeps_launch_order(void);

/* Attaches a new device_op to `op`. Returns NULL, with the thread's last error set, on failure. */
struct device_op *device_op_new(struct op *op, struct device_world *world);

/* Implements `release` of coll/backend.h. */
void device_op_end(struct op *op, tutti_status status, const char *message);

#endif
