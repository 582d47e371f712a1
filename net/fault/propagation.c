/* Receives the errors of collectives, and sends and answers probes. */
#include "net/fault/propagation.h"

#include "net/fault/revocation.h"
#include "net/p2p/mismatch.h"
#include "net/p2p/transfer.h"
#include "net/tuning.h"

void probe_peers(struct call *call)
{
	const struct peer *last = NULL;

	LIST_EACH(at, &call->transfers) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);
		struct frame frame = message_frame(&transfer->message, FRAME_PROBE);

		if (transfer->peer != last)
			peer_try_notify(transfer->peer, &frame, NULL);
		last = transfer->peer;
	}
}

bool propagation_on_probe(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_find(peer->net, frame->context, frame->key);
	enum call_state state = mismatch_check(peer, frame, mailbox);
	const struct context *context = context_find(peer->net, frame->context);

	(void)payload;
	if (context && context->revoked) {
		revocation_tell(context, peer);
	} else if (context && context->broken && context->broken->key <= frame->key) {
		peer_tell_error(peer, frame->context, context->broken->key, context->broken);
	} else if (context && state == CALL_OVER && !(mailbox && mailbox->call)) {
		const struct history_entry *memory = context_recall(context, frame->key);
		struct error_info error_info = {.cause = CAUSE_FORGOTTEN, .rank = peer->net->rank};

		if (memory)
			error_info = (struct error_info){
				.cause = memory->cause, .rank = memory->rank, .code = memory->code};
		if (error_info.cause)
			peer_tell_error(peer, frame->context, frame->key, &error_info);
	}
	return !(frame->context & 1);
}

static int32_t check_identity(const void *net, int32_t identity)
{
	return net_is_identity(net, (uint64_t)identity) ? identity : -1;
}

static int32_t rank_of(const void *net, int32_t identity)
{
	return net_rank_of(net, (uint64_t)identity);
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
		     error_info_map(error_info, check_identity, net) && frame->key &&
		     !(frame->context & 1) &&
		     (error_info->cause != CAUSE_LOST || (uint32_t)error_info->code < LOSSES);
	error_info->key = frame->key;
	if (error_info->cause == CAUSE_MISMATCH) {
		for (struct side *side = error_info->sides; side < error_info->sides + 2; side++)
			side->details[DETAILS_SIZE - 1] = '\0';
		return sound;
	}
	for (uint32_t i = 0; i < MIN(error_info->late_count, LATE_NAMED); i++)
		sound &= error_info->late[i].how < LATENESSES;
	return sound;
}

/* Whether the call still needs a frame from a peer that has forgotten it. Had the call succeeded
 * there, that frame would have arrived by now. A peer may skip negotiation, so that does not
 * count. */
static bool waits_for(const struct call *call, const struct peer *peer)
{
	LIST_EACH(at, &call->transfers) {
		const struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->peer == peer && transfer->state != SEND_KEPT &&
		    !transfer->message.signature.negotiation)
			return true;
	}
	return false;
}

/* Stores an error until this rank calls the collective. If it is dropped, a probe recovers it. */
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
			context_spread_error(context, frame->key, error_info);
	}
	mailbox_tidy(net, mailbox);
}

bool propagation_on_error_info(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;
	struct error_info error_info;

	if (!read_error_info(net, frame, payload, &error_info))
		return false;
	if (!error_info_map(&error_info, rank_of, net)) /* it is about a group that is gone here */
		return true;

	struct mailbox *mailbox = mailbox_find(net, frame->context, frame->key);
	struct context *context = context_find(net, frame->context);
	struct history_entry *memory = context ? context_recall(context, frame->key) : NULL;
	if (error_info.cause == CAUSE_MISMATCH) {
		if ((context = context_expect(net, frame->context)))
			mismatch_break(context, error_info);
	} else if (mailbox && mailbox->call) {
		if (error_info.cause != CAUSE_FORGOTTEN || error_info.rank != peer->rank ||
		    waits_for(mailbox->call, peer))
			call_fail(mailbox->call, &error_info);
		else
			net->negotiator->on_forgotten(mailbox->call, peer);
	} else if (memory && !memory->told && error_info.cause != CAUSE_FORGOTTEN) {
		memory->told = true;
		context_spread_error(context, frame->key, &error_info);
	} else if (!context ||
		   (context->state != CONTEXT_CLOSED && frame->key > context->sequence)) {
		keep_error_info(net, context, mailbox, frame, &error_info);
	}
	return true;
}
