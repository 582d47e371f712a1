/* Agreement among the survivors of a group. Whoever gets an outcome gets the same one, however many
 * ranks are lost meanwhile. Agreements have a sequence of their own, and run one at a time. */
#ifndef NET_FAULT_AGREEMENT_H
#define NET_FAULT_AGREEMENT_H

#include "net/fault/quorum.h"

/* The `step` of a FRAME_AGREE. */
enum agreement_step {
	STEP_CALL,
	STEP_VOTE,
	STEP_PROPOSE,
	STEP_ACKNOWLEDGE,
	STEP_DECIDE,
	STEPS
};

/* The id of the group that a shrink with this outcome makes. */
static inline uint64_t tally_group(const struct context *context, const struct tally *outcome)
{
	return context_child(context, hash_mix(hash_text(0, "shrink"), outcome->number));
}

/* Whoever waits for an outcome. */
struct voter {
	struct task *decided;  /* scheduled once `outcome` is filled in */
	struct tally *outcome; /* of tally_size bytes */
	struct round *round;   /* until then */
};

/* Casts a vote in the context's next agreement; `voter` may be NULL. Without memory this rank can
 * no longer keep in step, and the net collapses. */
void agreement_vote(struct context *context, const struct tally *vote, struct voter *voter);

/* Stops waiting, and goes on serving the others. The vote of an agree stands. A shrink fails on all
 * ranks, unless it is too late for that. Its group is then kept for this rank's next call, if that
 * is a shrink too. */
void agreement_leave(struct context *context, struct voter *voter);

/* Fills in who holds up the current agreement, from a straggler query's answers, or else from whose
 * word this rank is waiting for. `roll` may be 0. */
void agreement_blame(const struct context *context, uint32_t query, struct error_info *error_info);

/* A peer has ended. */
void agreements_review(struct net *net);

bool agreement_on_step(struct peer *peer, const struct frame *frame, const void *payload);
/* The context has closed. Its last decision stays, for ranks that have yet to hear it. */
void agreements_close(struct context *context);
void agreements_free(struct context *context);

#endif
