/* News of collectives: signatures are compared, errors flood the group's overlay, and a stalled
 * call probes its peers for what it may have missed. */
#ifndef NET_FAULT_PROPAGATION_H
#define NET_FAULT_PROPAGATION_H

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

enum call_state news_check_slowly(struct peer *peer, const struct frame *frame, struct call *call);

/* Where this rank stands with a collective's frame, whose mailbox may be NULL. A frame that differs
 * from this rank's call breaks the context, and that call is then over. */
static inline enum call_state news_check(struct peer *peer, const struct frame *frame,
					 const struct mailbox *mailbox)
{
	struct call *call = mailbox ? mailbox->call : NULL;

	if (call && !call_failed(call) && signatures_agree(&call->signature, &frame->signature))
		return CALL_PENDING;
	return news_check_slowly(peer, frame, call);
}

COLD void news_mismatch(struct context *context, uint64_t sequence, const struct peer *peer,
			const struct signature *ours, const struct signature *theirs);

/* Applies to a new call whatever came, or happened, before it. */
void news_catch_up(struct call *call);

void news_spread(struct context *context, uint64_t sequence, const struct error_info *error_info);

/* Probes the peers that a collective is waiting for. */
void news_probe(struct call *call);

bool news_on_probe(struct peer *peer, const struct frame *frame, const void *payload);
bool news_on_error_info(struct peer *peer, const struct frame *frame, const void *payload);

#endif
