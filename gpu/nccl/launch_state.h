/* The state of an NCCL launch and of its group, which launch.c and build.c share. */
#ifndef GPU_NCCL_LAUNCH_STATE_H
#define GPU_NCCL_LAUNCH_STATE_H

#include "gpu/nccl/translate.h"
#include "gpu/negotiation.h"

struct nccl_group {
	struct list uncommitted; /* launches that have not committed, in call order */
	struct list launches;    /* only of a pair: in place of the world's list */
	struct communicator *communicator;
	struct device *device; /* NULL until a launch has had buffers; guessed until then */
	bool provisional;      /* some rank guessed its device, so a rebuild may follow */
	struct error unusable; /* why the group can never use NCCL, once known */
};

struct nccl_launch {
	struct device_op *work;
	struct nccl_group *group;
	struct device *device;
	bool demanded; /* it must not fall back to staging */
	bool unchecked;
	struct translation translation;

	int line;
	struct substep substep;
	struct negotiation negotiation;
	struct proposal proposal;
	uint64_t *identities; /* of each rank's GPU, and then the parent's origin and its complement
			       */
	struct communicator *parent; /* that the ranks may shrink; the launch is its only user */
	struct error unusable;       /* why building a communicator has failed */

	struct communicator *communicator; /* the launch counts as one of its users */
	struct list *order;                /* the list that `in_world` is in */
	struct list in_group, in_world, in_communicator;
	bool committed;
	bool connecting;      /* it is inside launch_connect */
	int64_t turn_came_at; /* when it became first in the world's queue and called pinned_hold */
	struct waiter kernel;
	int64_t kernel_ended_at;
	struct task fallback;
};

static inline struct op *op_in(const struct nccl_launch *launch)
{
	return launch->work->op;
}

/* Starts a new communicator for the launch and its group, together with all other ranks, or falls
 * back. */
co_result launch_build(struct substep *co, struct nccl_launch *launch);
/* Waits until its init has succeeded on all ranks, or falls back. */
co_result launch_connect(struct substep *co, struct nccl_launch *launch);

#endif
