/* Makes the NCCL calls of an operation. */
#ifndef GPU_NCCL_CALLS_H
#define GPU_NCCL_CALLS_H

#include "gpu/nccl/communicator.h"
#include "gpu/negotiation.h"

struct translation {
	bool by_block; /* one NCCL call for each rank's block; all ranks must agree */
	struct pair_counts counts;
	const struct pair *order; /* a batch's messages, sorted by tag */
};

extern const struct nccl_type {
	bool exists, is_float;
	ncclDataType_t type;
} nccl_types[TUTTI_BOOL + 1];

/* NCCL's minimum and maximum of floats drop NaN. So those floats are turned into integer keys, in
 * scratch memory, and NCCL reduces the keys. */
bool reduces_keys(const struct op *op);

/* Runs on the communicator's thread. It makes the calls as one NCCL group, and returns true once
 * all of their work is on the target stream. A failure is recorded in the communicator. */
bool translation_enqueue(const struct translation *translation, const struct op *op,
			 struct communicator *communicator);

#endif
