/* Consensus among the surviving ranks of a group. All ranks that get an outcome get the same one,
 * however many are lost meanwhile. Agreements are numbered apart from collectives, and run in
 * turn. */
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

/* The context id of the group that this outcome creates. */
static inline uint64_t tally_group(const struct context *context, const struct tally *outcome)
{
	return context_child(context, hash_mix(hash_text(0, "shrink"), outcome->number));
}

/* The one purpose for which all ranks have called, or PURPOSES if their calls differ. */
enum purpose tally_purpose(const struct tally *tally);

/* Appends the world ranks of the newcomers that an outcome admits to `members`, and returns how
 * many there are. It adds them to the peer table, and returns -1 if that fails. `members` may be
 * NULL. */
int tally_admit(const struct context *context, const struct tally *outcome, int *members);

/* The caller that waits for an outcome. */
struct voter {
	struct task *decided;  /* scheduled once `outcome` is filled in */
	struct tally *outcome; /* a buffer of tally_size bytes */
	struct round *round;   /* set while the caller waits */
	uint64_t number;       /* of its agreement */
	bool was_held_up;      /* its last deadline was noticed late: see coll/run/deadline.c */
};

/* Casts a vote in the context's next agreement. `voter` may be NULL. Without memory this rank would
 * fall out of step with the others, so it drops out of the job. */
void agreement_vote(struct context *context, const struct tally *vote, struct voter *voter);

/* The voter that has this task, or NULL if its agreement has been decided. */
struct voter *agreement_find_voter(const struct context *context, const struct task *decided);

/* Stops waiting, while this rank still takes part for the others' sake. The vote of an agree still
 * counts. A call that makes a group fails on all ranks, unless it is too late for that. The new
 * group is then kept for this rank's next agreement, if that is to make a group too. */
void agreement_leave(struct context *context, struct voter *voter);

/* Lists the ranks that delay the current agreement, using the answers to straggler query `query` (0
 * for none). If that finds nobody, lists the ranks whose step this rank is waiting for. */
void agreement_blame(const struct context *context, uint32_t query, struct error_info *error_info);

/* Re-examines all agreements, after a peer has ended or is known to be dead. */
void agreements_review(struct net *net);

/* Whether no agreement of any context is running, or has an outcome that is yet to be claimed. */
bool agreements_are_idle(const struct net *net);

bool agreement_on_step(struct peer *peer, const struct frame *frame, const void *payload);
/* Called when the context closes. The last decision is kept for ranks that still ask for it. */
void agreements_close(struct context *context);
void agreements_free(struct context *context);

#endif
