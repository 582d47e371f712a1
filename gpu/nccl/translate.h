/* What NCCL can do of an operation, and by which calls. */
#ifndef GPU_NCCL_TRANSLATE_H
#define GPU_NCCL_TRANSLATE_H

#include "coll/op/sort.h"
#include "gpu/device_op.h"
#include "gpu/nccl/communicator.h"

struct translation {
	bool by_block;             /* one call for each rank's block, as all ranks must agree */
	uint64_t *sent, *received; /* by peer, where only pairs of ranks know their counts */
	const struct pair *order;  /* of a batch's messages, by tag */
};

/* Why NCCL cannot serve it, or NULL. */
const char *translate_obstacle(const struct device_op *work);

/* During the claim. False on failure. */
bool translate(struct translation *translation, struct op *op, struct error *error);

/* Makes the calls, as one group, on the communicator's thread. A failure is the communicator's. */
void translation_enqueue(const struct translation *translation, const struct op *op,
			 struct communicator *communicator);

#endif
