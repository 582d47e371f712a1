/* A straggler query: before a deadline, a rank finds out how far every rank of a group has come. */
#ifndef NET_FAULT_STRAGGLERS_H
#define NET_FAULT_STRAGGLERS_H

#include "net/p2p/context.h"

/* One rank's answer, as a FRAME_ROLL carries it. */
struct query_answer {
	uint32_t rank; /* in the context */
	uint32_t round;
	uint64_t sequence, votes;
};

/* Starts a round, unless one began in the last `fresh_ns`. Returns the round, or 0 without memory.
 */
uint32_t straggler_query(struct context *context, int64_t fresh_ns);

/* The last collective that `rank` is known to have called. True if it has answered in `round` or
 * since. */
bool straggler_answer(const struct context *context, int rank, uint32_t round, uint64_t *sequence);

/* Fills in who has held up a call, from the answers since `round`, which may be 0. */
void stragglers_blame(const struct call *call, uint32_t round, struct error_info *error_info);
/* Likewise for the agreement with that number. */
void stragglers_blame_voters(const struct context *context, uint32_t round, uint64_t number,
			     struct error_info *error_info);

bool stragglers_on_answers(struct peer *peer, const struct frame *frame, const void *payload);
void stragglers_free(struct context *context);

#endif
