/* What launch.c and build.c share. */
#ifndef GPU_NCCL_LAUNCH_STATE_H
#define GPU_NCCL_LAUNCH_STATE_H

#include "gpu/nccl/exchange.h"
#include "gpu/nccl/translate.h"

struct device_group {
	struct list uncommitted; /* launches that have not committed, in call order */
	struct communicator *communicator;
	struct device *device; /* NULL until a launch has had buffers, and a guess has to do */
	bool provisional;      /* some rank has guessed, and may yet need a new communicator */
	struct error unusable; /* why NCCL will never do, once that is known */
};

/* Of a value and its complement, the ORs have no bit in common if all ranks had the same. */
struct negotiation {
	uint64_t history, not_history; /* 0 without a communicator */
	uint64_t by_block, by_part;
	uint64_t has_buffers, guesses;
};

struct nccl_launch {
	struct device_op *work;
	struct device_group *group;
	struct device *device;
	bool demanded; /* staging is no way out */
	bool unchecked;
	struct translation translation;

	int line;
	struct substep substep;
	struct exchange exchange;
	struct negotiation negotiation;
	uint64_t *identities;  /* of all ranks' devices */
	struct error unusable; /* why its build has failed */

	struct communicator *communicator; /* of which it is a user */
	struct list in_group, in_world, in_communicator;
	bool committed;
	bool unfenced; /* NCCL may have its calls, and no fence follows them */
	bool holds_frees;
	int64_t turn_came_at; /* in the order of its world */
	struct timer poll;
	struct waiter kernel;
	struct task outvoted;
	struct phase_listener phase_change;
};

static inline struct op *op_in(const struct nccl_launch *launch)
{
	return launch->work->op;
}

/* Gives the launch and its group a new communicator, with all other ranks, or concedes. */
co_result launch_build(struct substep *co, struct nccl_launch *launch);

/* Each gives up a use of its communicator, if it has one. */
void launch_drop_communicator(struct nccl_launch *launch);
void group_drop_communicator(struct device_group *group);

#endif
