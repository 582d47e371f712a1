/* A straggler query: shortly before a timeout, a rank asks how far each rank of a group has got. */
#ifndef NET_FAULT_STRAGGLERS_H
#define NET_FAULT_STRAGGLERS_H

#include "net/p2p/context.h"

/* One rank's answer, as a FRAME_STRAGGLERS carries it. */
struct query_answer {
	uint32_t rank; /* in the context */
	uint32_t round;
	uint64_t sequence, votes;
};

/* Starts a query round, unless one began in the last `fresh_ns`. Returns it, or 0 without
 * memory. */
uint32_t straggler_query(struct context *context, int64_t fresh_ns);

/* Gets the last collective that `rank` is known to have called. Returns true if the rank has
 * answered in `round` or later. */
bool straggler_answer(const struct context *context, int rank, uint32_t round, uint64_t *sequence);

/* Call this after a vote. In a revoked context, where a recovery may be counting its callers, it
 * brings this rank's answer up to date. */
void stragglers_note_vote(struct context *context);
/* Whether `rank` has answered in `round` or later, and had called that many agreements by then. */
bool straggler_has_voted(const struct context *context, int rank, uint32_t round, uint64_t votes);

/* Lists in `error_info` the ranks that delay a call, from the answers since `round` (0 for
 * none). */
void stragglers_blame(const struct call *call, uint32_t round, struct error_info *error_info);
/* Lists the other ranks whose last answer is behind `expected`, unless they have ended. */
void stragglers_blame_behind(const struct context *context, struct query_answer expected,
			     struct error_info *error_info);

bool stragglers_on_answers(struct peer *peer, const struct frame *frame, const void *payload);
void stragglers_free(struct context *context);

#endif
