/* Mismatches, errors and probes. */
#include "net/fault/propagation.h"

#include "gpu/nccl/negotiation.h"
#include "net/fault/loss.h"
#include "net/p2p/arrival.h"
#include "net/tuning.h"

#include <errno.h>

#define DETAILS_TIME (500 * MILLISECOND) /* for the other side of a mismatch to describe itself */

/* Only a mismatch needs the whole struct. */
static size_t error_info_size(uint32_t cause)
{
	const struct error_info *error_info = NULL;

	return cause == CAUSE_MISMATCH
		       ? sizeof(*error_info)
		       : offsetof(struct error_info, late) + sizeof(error_info->late);
}

static struct frame error_info_frame(uint64_t context, uint64_t sequence,
				     const struct error_info *error_info)
{
	return (struct frame){.type = FRAME_ERROR_INFO,
			      .length = (uint32_t)error_info_size(error_info->cause),
			      .context = context,
			      .key = sequence};
}

void news_spread(struct context *context, uint64_t sequence, const struct error_info *error_info)
{
	struct frame frame = error_info_frame(context_id(context), sequence, error_info);

	if (!context->net->dropped_out.cause) /* the others will hear of that as a loss */
		context_spread(context, &frame, error_info);
}

static void tell(struct peer *peer, uint64_t context, uint64_t sequence,
		 const struct error_info *error_info)
{
	struct frame frame = error_info_frame(context, sequence, error_info);

	peer_gossip(peer, &frame, error_info);
}

/* Mismatches. A digest says that two calls differ but not how, so the error info goes round once
 * more with each side's own description, and the calls wait briefly for that. */

static int details_missing(const struct error_info *error_info)
{
	const struct side *sides = error_info->sides;

	return (sides[0].signature.digest && !sides[0].details[0]) +
	       (sides[1].signature.digest && !sides[1].details[0]);
}

static void fail_broken(struct call *call)
{
	struct context *context = call->context;

	if (call->sequence < context->broken->key ||
	    (call_failed(call) && call->error_info.cause != CAUSE_MISMATCH))
		return;
	call->error_info = *context->broken;
	if (!context->patience.from)
		task_schedule(context->net->loop, &call->failed);
}

static void fail_all_broken(struct timer *timer)
{
	LIST_EACH(at, &OWNER(timer, struct context, patience)->calls)
		fail_broken(OWNER(at, struct call, link));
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

/* The two sides have details to add. Any other member with a link to this rank should know why, if
 * it now exits. */
static void tell_directly(const struct context *context, const struct error_info *error_info)
{
	LIST_EACH(at, &context->net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		bool is_side = peer->rank == error_info->sides[0].rank ||
			       peer->rank == error_info->sides[1].rank;
		bool is_linked = peer->state == PEER_OPEN && context->state == CONTEXT_OPEN &&
				 context_rank_of(context, peer->rank) >= 0;

		if (peer->rank != context->net->rank && (is_side || is_linked))
			tell(peer, context_id(context), error_info->key, error_info);
	}
}

static void break_context(struct context *context, struct error_info error_info)
{
	struct net *net = context->net;
	struct error_info *known = context->broken;

	add_details(context, &error_info);
	if (known &&
	    (known->key == error_info.key ? details_missing(known) <= details_missing(&error_info)
					  : known->key < error_info.key))
		return;
	if (!known && !(context->broken = memory_alloc(sizeof(error_info)))) {
		loss_drop_out(net, CAUSE_SYSTEM, net->rank, ENOMEM);
		return;
	}
	*context->broken = error_info;
	news_spread(context, error_info.key, &error_info);
	tell_directly(context, &error_info);

	bool waits = details_missing(&error_info) && context->state != CONTEXT_CLOSED;
	timer_start(net->loop, &context->patience,
		    waits ? loop_now(net->loop) + DETAILS_TIME : NEVER, fail_all_broken);
	fail_all_broken(&context->patience);
}

void news_mismatch(struct context *context, uint64_t sequence, const struct peer *peer,
		   const struct signature *ours, const struct signature *theirs)
{
	struct error_info error_info = {
		.cause = CAUSE_MISMATCH, .rank = context->net->rank, .key = sequence};
	bool we_lead = context->net->rank < peer->rank;

	error_info.sides[!we_lead] = (struct side){.rank = context->net->rank, .signature = *ours};
	error_info.sides[we_lead] = (struct side){.rank = peer->rank, .signature = *theirs};
	break_context(context, error_info);
}

/* A call that was refused has no signature. */
static void compare(struct context *context, uint64_t sequence, const struct peer *peer,
		    const struct signature *ours, const struct signature *theirs)
{
	struct signature alike = *theirs;

	alike.negotiation = ours->negotiation;
	if (ours->kind && !signatures_agree(ours, &alike))
		news_mismatch(context, sequence, peer, ours, theirs);
}

NOINLINE enum call_state news_check_slowly(struct peer *peer, const struct frame *frame,
					   struct call *call)
{
	struct context *context = context_find(peer->net, frame->context);

	if (!context || (context->state != CONTEXT_CLOSED && frame->key > context->sequence))
		return CALL_AHEAD;

	const struct memory *memory = context_recall(context, frame->key);
	const struct signature *ours = call ? &call->signature : memory ? &memory->signature : NULL;
	if (ours)
		compare(context, frame->key, peer, ours, &frame->signature);
	return negotiation_on_frame(peer, frame, call, ours) ? CALL_PENDING : CALL_OVER;
}

NOINLINE void news_catch_up(struct call *call)
{
	struct context *context = call->context;

	LIST_EACH(at, &call->mailbox->arrivals) {
		const struct arrival *arrival = OWNER(at, struct arrival, link);

		compare(context, call->sequence, arrival->peer, &call->signature,
			&arrival->signature);
	}
	negotiation_catch_up(call);
	if (context->net->dropped_out.cause)
		call_fail(call, &context->net->dropped_out);
	if (context->broken)
		fail_broken(call);
	if (call->mailbox->error_info)
		call_fail(call, call->mailbox->error_info);
	if (context->lost && !list_empty(&call->mailbox->arrivals)) {
		/* The lost rank may have done its part before it exited. */
		loss_start_grace(context->lost);
	} else if (context->lost) {
		struct error_info error_info = peer_error_info(context->lost);

		call_fail(call, &error_info);
	}
}

void news_probe(struct call *call)
{
	const struct peer *last = NULL;

	LIST_EACH(at, &call->transfers) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);
		struct frame frame = message_frame(&transfer->message, FRAME_PROBE);

		if (transfer->peer != last)
			peer_gossip(transfer->peer, &frame, NULL);
		last = transfer->peer;
	}
}

bool news_on_probe(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_find(peer->net, frame->context, frame->key);
	enum call_state state = news_check(peer, frame, mailbox);
	const struct context *context = context_find(peer->net, frame->context);

	(void)payload;
	if (context && context->broken && context->broken->key <= frame->key) {
		tell(peer, frame->context, context->broken->key, context->broken);
	} else if (context && state == CALL_OVER && !(mailbox && mailbox->call)) {
		const struct memory *memory = context_recall(context, frame->key);
		struct error_info error_info = {.cause = CAUSE_FORGOTTEN, .rank = peer->net->rank};

		if (memory)
			error_info = (struct error_info){
				.cause = memory->cause, .rank = memory->rank, .code = memory->code};
		if (error_info.cause)
			tell(peer, frame->context, frame->key, &error_info);
	}
	return !(frame->context & 1);
}

static bool is_rank(const struct net *net, int32_t rank)
{
	return rank >= 0 && rank < net->size;
}

static bool read_error_info(const struct net *net, const struct frame *frame, const void *payload,
			    struct error_info *error_info)
{
	*error_info = (struct error_info){0};
	span_copy(span_of(error_info, sizeof(*error_info)),
		  span_of(payload, MIN(frame->length, sizeof(*error_info))));

	bool sound = error_info->cause > CAUSE_NONE && error_info->cause <= CAUSE_MISMATCH &&
		     error_info->cause != CAUSE_EXPELLED &&
		     frame->length == error_info_size(error_info->cause) &&
		     is_rank(net, error_info->rank) && frame->key && !(frame->context & 1) &&
		     (error_info->cause != CAUSE_LOST || (uint32_t)error_info->code < LOSSES);
	error_info->key = frame->key;
	if (error_info->cause == CAUSE_MISMATCH) {
		for (struct side *side = error_info->sides; side < error_info->sides + 2; side++) {
			side->details[DETAILS_SIZE - 1] = '\0';
			sound &= is_rank(net, side->rank);
		}
		return sound;
	}
	for (uint32_t i = 0; i < MIN(error_info->late_count, LATE_NAMED); i++)
		sound &= is_rank(net, error_info->late[i].rank) &&
			 error_info->late[i].how < LATENESSES;
	return sound;
}

/* Whatever a peer sent for a call that succeeded there came before this. So if we still wait for
 * its word, it failed. But it may never have taken part in a negotiation. */
static bool waits_for(const struct call *call, const struct peer *peer)
{
	LIST_EACH(at, &call->transfers) {
		const struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->peer == peer && transfer->state != SEND_LENT &&
		    !transfer->message.signature.negotiation)
			return true;
	}
	return false;
}

/* Keeps error info for when this rank calls. Without room it is dropped, and a probe brings it. */
static void keep_error_info(struct net *net, struct context *context, struct mailbox *mailbox,
			    const struct frame *frame, const struct error_info *error_info)
{
	if ((mailbox && mailbox->error_info) || net->early_errors >= EARLY_ERRORS_MAX)
		return;
	if (!mailbox && !(mailbox = mailbox_expect(net, frame->context, frame->key)))
		return;
	mailbox->error_info = memory_alloc(sizeof(*error_info));
	if (mailbox->error_info) {
		*mailbox->error_info = *error_info;
		net->early_errors++;
		if (context)
			news_spread(context, frame->key, error_info);
	}
	mailbox_tidy(net, mailbox);
}

bool news_on_error_info(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;
	struct error_info error_info;

	if (!read_error_info(net, frame, payload, &error_info))
		return false;

	struct mailbox *mailbox = mailbox_find(net, frame->context, frame->key);
	struct context *context = context_find(net, frame->context);
	struct memory *memory = context ? context_recall(context, frame->key) : NULL;
	if (error_info.cause == CAUSE_MISMATCH) {
		if ((context = context_expect(net, frame->context)))
			break_context(context, error_info);
	} else if (mailbox && mailbox->call) {
		if (error_info.cause != CAUSE_FORGOTTEN || error_info.rank != peer->rank ||
		    waits_for(mailbox->call, peer))
			call_fail(mailbox->call, &error_info);
		else
			negotiation_on_forgotten(mailbox->call, peer);
	} else if (memory && !memory->told && error_info.cause != CAUSE_FORGOTTEN) {
		memory->told = true;
		news_spread(context, frame->key, &error_info);
	} else if (!context ||
		   (context->state != CONTEXT_CLOSED && frame->key > context->sequence)) {
		keep_error_info(net, context, mailbox, frame, &error_info);
	}
	return true;
}
