/* Detects ranks that call a collective with different arguments. Every frame carries the sender's
 * signature. If it differs from the receiver's, that collective and all later ones fail
 * everywhere. */
#ifndef NET_P2P_MISMATCH_H
#define NET_P2P_MISMATCH_H

#include "net/p2p/context.h"

enum call_state {
	CALL_AHEAD,
	CALL_PENDING,
	CALL_OVER
};

static inline bool signatures_agree(const struct signature *ours, const struct signature *theirs)
{
	size_t rest = offsetof(struct signature, digest);

	return (ours->count == theirs->count || ours->pairwise) &&
	       !memcmp((const char *)ours + rest, (const char *)theirs + rest,
		       sizeof(*ours) - rest);
}

enum call_state mismatch_check_slowly(struct peer *peer, const struct frame *frame,
				      struct call *call);

/* Returns the state of the local call that a collective's frame belongs to. `mailbox` may be NULL.
 * If the signatures differ, this sets context->broken and returns CALL_OVER. */
static inline enum call_state mismatch_check(struct peer *peer, const struct frame *frame,
					     const struct mailbox *mailbox)
{
	struct call *call = mailbox ? mailbox->call : NULL;

	if (call && !call_failed(call) && signatures_agree(&call->signature, &frame->signature))
		return CALL_PENDING;
	return mismatch_check_slowly(peer, frame, call);
}

COLD void mismatch_report(struct context *context, uint64_t sequence, const struct peer *peer,
			  const struct signature *ours, const struct signature *theirs);

/* Records a mismatch, unless an earlier one is known, and tells the other ranks. */
void mismatch_break(struct context *context, struct error_info error_info);

/* Compares a new call with the messages that have arrived before it. */
void mismatch_check_arrivals(struct call *call);

/* Applies context->broken to a new call. */
void mismatch_catch_up(struct call *call);

/* Fails the call, unless it precedes the collective in context->broken. */
void mismatch_fail(struct call *call);

#endif
