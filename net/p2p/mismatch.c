/* Finds and reports mismatches. A digest shows that two calls differ but not how, so each side adds
 * its own arguments and sends the report again. The calls wait up to DETAILS_TIME for that. */
#include "net/p2p/mismatch.h"

#include "runtime/loop/copy_batch.h"

#include "net/p2p/arrival.h"

#include <errno.h>

#define DETAILS_TIME (500 * MILLISECOND) /* the wait for the other side's arguments */

static int details_missing(const struct error_info *error_info)
{
	const struct side *sides = error_info->sides;

	return (sides[0].signature.digest && !sides[0].details[0]) +
	       (sides[1].signature.digest && !sides[1].details[0]);
}

void mismatch_fail(struct call *call)
{
	struct context *context = call->context;

	if (call->sequence < context->broken->key ||
	    (call_failed(call) && call->error_info.cause != CAUSE_MISMATCH))
		return;
	copy_batches_finish(context->net->loop); /* as in call_fail */
	call->error_info = *context->broken;
	if (!context->details_timer.from)
		task_schedule(context->net->loop, &call->failed);
}

static void fail_all_broken(struct timer *timer)
{
	LIST_EACH(at, &OWNER(timer, struct context, details_timer)->calls)
		mismatch_fail(OWNER(at, struct call, link));
}

static void add_details(struct context *context, struct error_info *error_info)
{
	struct mailbox *mailbox = mailbox_find(context->net, context_id(context), error_info->key);
	struct details details = {0};

	if (mailbox && mailbox->call && mailbox->call->signature.digest)
		mailbox->call->describe(mailbox->call, &details);
	else if (context->details && context_recall(context, error_info->key))
		details = context->details[error_info->key % HISTORY];
	for (struct side *side = error_info->sides; side < error_info->sides + 2; side++)
		if (side->rank == context->net->rank && side->signature.digest && !side->details[0])
			details_word(&details, side);
}

/* Sends the mismatch to its two sides, which have details to add, and to every member with an open
 * link, which should learn the cause before it sees this rank exit. */
static void tell_directly(const struct context *context, const struct error_info *error_info)
{
	LIST_EACH(at, &context->net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		bool is_side = peer->rank == error_info->sides[0].rank ||
			       peer->rank == error_info->sides[1].rank;
		bool is_linked = peer->state == PEER_OPEN && context->state == CONTEXT_OPEN &&
				 context_rank_of(context, peer->rank) >= 0;

		if (peer->rank != context->net->rank && (is_side || is_linked))
			peer_tell_error(peer, context_id(context), error_info->key, error_info);
	}
}

void mismatch_break(struct context *context, struct error_info error_info)
{
	struct net *net = context->net;
	struct error_info *known = context->broken;

	add_details(context, &error_info);
	if (known &&
	    (known->key == error_info.key ? details_missing(known) <= details_missing(&error_info)
					  : known->key < error_info.key))
		return;
	if (!known && !(context->broken = memory_alloc(sizeof(error_info)))) {
		net_fail(net, ENOMEM);
		return;
	}
	*context->broken = error_info;
	context_spread_error(context, error_info.key, &error_info);
	tell_directly(context, &error_info);

	bool waits = details_missing(&error_info) && context->state != CONTEXT_CLOSED;
	timer_start(net->loop, &context->details_timer,
		    waits ? loop_now(net->loop) + DETAILS_TIME : NEVER, fail_all_broken);
	fail_all_broken(&context->details_timer);
}

/* A post on the fast path sends its frames before it has a call. If the report has come back in
 * between, this rank's details are still missing from it. */
void mismatch_catch_up(struct call *call)
{
	struct context *context = call->context;

	if (call->sequence == context->broken->key)
		mismatch_break(context, *context->broken);
	mismatch_fail(call);
}

void mismatch_report(struct context *context, uint64_t sequence, const struct peer *peer,
		     const struct signature *ours, const struct signature *theirs)
{
	struct error_info error_info = {
		.cause = CAUSE_MISMATCH, .rank = context->net->rank, .key = sequence};
	bool we_lead = net_precedes(context->net, context->net->rank, peer->rank);

	error_info.sides[!we_lead] = (struct side){.rank = context->net->rank, .signature = *ours};
	error_info.sides[we_lead] = (struct side){.rank = peer->rank, .signature = *theirs};
	mismatch_break(context, error_info);
}

/* Reports a mismatch if the signatures differ. A refused call has no signature: its `kind` is 0. */
static void compare(struct context *context, uint64_t sequence, const struct peer *peer,
		    const struct signature *ours, const struct signature *theirs)
{
	struct signature alike = *theirs;

	alike.negotiation = ours->negotiation;
	if (ours->kind && !signatures_agree(ours, &alike))
		mismatch_report(context, sequence, peer, ours, theirs);
}

NOINLINE enum call_state mismatch_check_slowly(struct peer *peer, const struct frame *frame,
					       struct call *call)
{
	struct context *context = context_find(peer->net, frame->context);

	if (context && context->revoked)
		return CALL_OVER;
	if (!context || (context->state != CONTEXT_CLOSED && frame->key > context->sequence))
		return CALL_AHEAD;

	const struct history_entry *memory = context_recall(context, frame->key);
	const struct signature *ours = call ? &call->signature : memory ? &memory->signature : NULL;
	if (ours)
		compare(context, frame->key, peer, ours, &frame->signature);
	return peer->net->negotiator->on_frame(peer, frame, call, ours) ? CALL_PENDING : CALL_OVER;
}

void mismatch_check_arrivals(struct call *call)
{
	struct context *context = call->context;

	LIST_EACH(at, &call->mailbox->arrivals) {
		const struct arrival *arrival = OWNER(at, struct arrival, link);

		compare(context, call->sequence, arrival->peer, &call->signature,
			&arrival->signature);
	}
}
