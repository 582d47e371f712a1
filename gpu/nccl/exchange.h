/* The host messages with which ranks negotiate an NCCL launch. They are part of the operation's own
 * call, so they check its signature, and a rank that is not negotiating declines them. Both
 * functions are coroutines, which the operation's `wake` resumes. */
#ifndef GPU_NCCL_EXCHANGE_H
#define GPU_NCCL_EXCHANGE_H

#include "gpu/device_op.h"

struct exchange {
	struct device_op *work;
	int line, distance;
	uint32_t steps;
	unsigned char *incoming;
};

/* Replaces `data` on every rank with the bitwise OR of all ranks' data. It is also a barrier. */
co_result exchange_all(struct exchange *exchange, void *data, size_t bytes);

/* Checks that sent[r] on this rank equals received[this rank] on rank r. A difference fails the
 * operation with TUTTI_MISMATCH. */
co_result exchange_pairs(struct exchange *exchange, const uint64_t *sent, const uint64_t *received);

#endif
