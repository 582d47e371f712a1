/* Decides whether NCCL can run an operation, and translates the operation into NCCL calls. */
#ifndef GPU_NCCL_TRANSLATE_H
#define GPU_NCCL_TRANSLATE_H

#include "coll/sort.h"
#include "gpu/nccl/communicator.h"

struct translation {
	bool by_block;             /* one NCCL call for each rank's block; all ranks must agree */
	uint64_t *sent, *received; /* counts by peer, if only each pair knows them */
	const struct pair *order;  /* a batch's messages, sorted by tag */
};

/* Returns the reason why NCCL cannot run the operation, or NULL if it can. */
const char *translate_obstacle(const struct device_op *work);

/* Runs inside the user's call. Returns false on failure. */
bool translate(struct translation *translation, struct op *op, struct error *error);

/* Makes the calls as one NCCL group, on the communicator's thread. A failure is recorded in the
 * communicator. */
void translation_enqueue(const struct translation *translation, const struct op *op,
			 struct communicator *communicator);

#endif
