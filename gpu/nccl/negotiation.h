/* In a negotiation, the ranks of a collective find out whether all of them want to use NCCL. It
 * costs nothing if none does. Its messages belong to the operation's call, so they also compare the
 * ranks' signatures.
 *
 * A rank that wants NCCL sets the `negotiation` bit in its signature, and sends at least to the
 * next rank. A rank without the bit declines any such frame with a probe. A rank with the bit
 * falls back at the first frame without it: it clears the bit, tells its neighbours, and runs the
 * host algorithm. So a step that needs a message from every rank completes only if all have the
 * bit. */
#ifndef GPU_NCCL_NEGOTIATION_H
#define GPU_NCCL_NEGOTIATION_H

#include "gpu/device_op.h"

/* The steps of a negotiation's messages start here, far from the first steps of an algorithm. */
#define NEGOTIATION_STEP 0x80000000U

/* The state of the two coroutines below, which work->wake resumes. */
struct negotiation {
	struct device_op *work;
	int line, distance;
	uint32_t steps;
	unsigned char *incoming;
};

/* Replaces `data` on every rank with the bitwise OR of all ranks' data. It is also a barrier. */
co_result negotiation_or(struct negotiation *negotiation, void *data, size_t bytes);

/* Checks that sent[r] on this rank equals received[this rank] on rank r. A difference fails the
 * operation with TUTTI_MISMATCH. */
co_result negotiation_compare(struct negotiation *negotiation, const uint64_t *sent,
			      const uint64_t *received);

/* Gives up NCCL and schedules call->fallback. It does nothing if the call is not negotiating. */
void negotiation_fall_back(struct call *call);

extern const struct negotiator nccl_negotiator;

#endif
