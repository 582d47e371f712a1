/* The part of an operation that concerns devices. It lives in the operation's memory, and keeps the
 * future pending for as long as a stream of ours may touch the buffers. */
#ifndef GPU_DEVICE_OP_H
#define GPU_DEVICE_OP_H

#include "coll/op/op.h"
#include "gpu/world.h"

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
	struct mark *ready; /* in the caller's streams, at the call */
	size_t ready_count;

	int line;
	co_result (*script)(struct op *); /* the operation's own */
	struct waiter wake;               /* its task resumes the script, if that is `attentive` */
	bool attentive;

	struct launch *launch;   /* if it may go to NCCL */
	struct port *ports;      /* one for each device, from the first copy on */
	struct windows *windows; /* of a dense collective */
	struct fetch *fetch;     /* of a script's inputs */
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
bool device_op_order(struct device_op *work, struct stream stream);

/* The waiter waits for the work so far on a stream of ours, and so does the future. */
void device_op_fence(struct device_op *work, struct stream stream, struct waiter *waiter);
/* Only the waiter waits for this mark, which is taken over. */
void device_op_await(struct device_op *work, struct mark mark, struct waiter *waiter);

void device_op_wake(struct device_op *work);
void device_op_set_enqueued(struct device_op *work);
/* A reference to a future that succeeds when it is enqueued, or has ended. */
tutti_future *device_op_when_enqueued(struct device_op *work);
void device_op_drop_hold(struct device_op *work);

/* Gives the operation one, or returns NULL with the thread's last error set. */
struct device_op *device_op_new(struct op *op);

/* The entries of cuda_backend. */
bool backend_claim(struct op *op, bool local, void *stream, bool *negotiates);
bool backend_begin_window(struct lane *lane);
bool backend_end_window(struct lane *lane);
bool backend_post(struct op *op, const struct message *message);
void backend_detain(struct op *op, tutti_status status, const char *message);
bool backend_detains(const struct op *op);
void backend_forget(tutti_group *group);
void backend_stop(struct world *world);

#endif
