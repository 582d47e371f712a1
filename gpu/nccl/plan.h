/* What NCCL can do of an operation, and by which calls. */
#ifndef GPU_NCCL_PLAN_H
#define GPU_NCCL_PLAN_H

#include "coll/op/sort.h"
#include "gpu/device_op.h"
#include "gpu/nccl/communicator.h"

struct plan {
	bool by_block;             /* one call for each rank's block, as all ranks must agree */
	uint64_t *sent, *received; /* by peer, where only pairs of ranks know their counts */
	const struct pair *order;  /* of a batch's messages, by tag */
};

/* Why NCCL cannot serve it, or NULL. */
const char *plan_obstacle(const struct device_op *work);

/* During the claim. False on failure. */
bool plan_make(struct plan *plan, struct op *op, struct error *error);

/* Makes the calls, as one group, on the communicator's thread. A failure is the communicator's. */
void plan_enqueue(const struct plan *plan, const struct op *op, struct communicator *communicator);

#endif
