/* In a negotiation, the ranks of a collective find out whether all of them want to use NCCL, or all
 * IPC. It costs nothing if none does. Its messages belong to the operation's call, so they also
 * compare the ranks' signatures.
 *
 * A rank that wants either sets the `negotiation` bit in its signature, and sends at least to the
 * next rank. A rank without the bit declines any such frame with a probe. A rank with the bit
 * falls back at the first frame without it: it clears the bit, tells its neighbours, and runs the
 * host algorithm. So a step that needs a message from every rank completes only if all have the
 * bit. */
#ifndef GPU_NCCL_NEGOTIATION_H
#define GPU_NCCL_NEGOTIATION_H

#include "gpu/device_op.h"

/* The steps of a negotiation's messages start here, far from the first steps of an algorithm. */
#define NEGOTIATION_STEP 0x80000000U

/* Every negotiation starts with this struct, which the ranks combine with a bitwise OR. */
struct proposal {
	uint64_t nccl, ipc;
	uint64_t lacks_nccl; /* for good, so the other ranks should stop proposing it */
	/* The rest is NCCL's. All ranks had the same history if and only if these two then have no
	 * bit in common. It is 0 without a communicator. */
	uint64_t history, not_history;
	uint64_t by_block, by_part;
	uint64_t has_buffers, guesses;
	uint64_t connecting; /* the communicator's init is not known to have succeeded everywhere */
	uint64_t captured, not_captured;
};

/* Counts or digests by peer, for a call in which only each pair of ranks knows them. */
struct pair_counts {
	uint64_t *sent, *received; /* NULL for any other call */
};

/* Allocates the counts, and fills them in for a dense collective. Returns false without memory. */
bool pair_counts_init(struct pair_counts *counts, struct op *op);

/* The state of the coroutines below, which work->wake resumes. */
struct negotiation {
	struct device_op *work;
	int line, distance;
	uint32_t steps;
	unsigned char *incoming;
	struct substep opening;
};

/* Replaces `data` on every rank with the bitwise OR of all ranks' data. It is also a barrier. */
co_result negotiation_or(struct negotiation *negotiation, void *data, size_t bytes);

/* The first step. It combines the proposals, and falls back if they name different backends. Before
 * that it checks that sent[r] on this rank equals received[this rank] on rank r, and fails the
 * operation with TUTTI_MISMATCH if not. */
co_result negotiation_open(struct negotiation *negotiation, struct pair_counts counts,
			   struct proposal *proposal);

/* Cancels the messages of a negotiation that has fallen back. */
void negotiation_abandon(struct device_op *work);

/* Gives up NCCL or IPC, and schedules call->fallback. It does nothing if the call is not
 * negotiating. */
void negotiation_fall_back(struct call *call);

extern const struct negotiator nccl_negotiator;

#endif
