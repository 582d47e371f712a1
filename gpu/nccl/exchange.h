/* The messages by which ranks settle an NCCL launch on the host. They belong to the operation's own
 * call, so they compare its signature, and a rank that does not take part declines them. Both are
 * coroutines, resumed by the operation's `wake`. */
#ifndef GPU_NCCL_EXCHANGE_H
#define GPU_NCCL_EXCHANGE_H

#include "gpu/device_op.h"

struct exchange {
	struct device_op *work;
	int line, distance;
	uint32_t steps;
	unsigned char *incoming;
};

/* Leaves on every rank the bitwise OR of all ranks' data. No rank ends before all have begun. */
co_result exchange_all(struct exchange *exchange, void *data, size_t bytes);

/* Checks that sent[r] here is received[this rank] on rank r. A difference is a mismatch. */
co_result exchange_pairs(struct exchange *exchange, const uint64_t *sent, const uint64_t *received);

#endif
