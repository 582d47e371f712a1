/* Declining a negotiation, and conceding one. */
#include "gpu/nccl/negotiation.h"

#include "net/p2p/arrival.h"
#include "net/p2p/transfer.h"

static struct frame refusal(uint64_t context, uint64_t sequence, struct signature signature)
{
	signature.negotiation = false;
	return (struct frame){
		.type = FRAME_PROBE, .context = context, .key = sequence, .signature = signature};
}

static void decline_arrivals(struct call *call)
{
	struct frame frame = refusal(context_id(call->context), call->sequence, call->signature);

	LIST_EACH(at, &call->mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->signature.negotiation) {
			peer_gossip(arrival->peer, &frame, NULL);
			arrival_free(arrival);
		}
	}
}

void negotiation_concede(struct call *call)
{
	struct frame frame = refusal(context_id(call->context), call->sequence, call->signature);

	if (!call->signature.negotiation || call_failed(call))
		return;
	call->signature.negotiation = false;
	if (call->mailbox)
		decline_arrivals(call);
	context_spread(call->context, &frame, NULL);
	task_schedule(call->context->net->loop, call->conceded);
}

void negotiation_withdraw(struct call *call)
{
	LIST_EACH(at, &call->transfers)
		transfer_cancel(OWNER(at, struct transfer, in_call));
}

static bool on_frame(struct peer *peer, const struct frame *frame, struct call *call,
		     const struct signature *ours)
{
	if (!frame->signature.negotiation) {
		if (!call || call_failed(call) || !ours->negotiation)
			return false;
		negotiation_concede(call);
		return true;
	}
	/* A forgotten call that had the bit has taken all its messages, and can only be probed. */
	if (ours ? !ours->negotiation : frame->type != FRAME_PROBE) {
		struct frame answer = refusal(frame->context, frame->key, frame->signature);

		peer_gossip(peer, &answer, NULL);
	}
	return false;
}

static void catch_up(struct call *call)
{
	bool opposed = false;

	LIST_EACH(at, &call->mailbox->arrivals)
		opposed |= !OWNER(at, struct arrival, link)->signature.negotiation;
	if (!call->signature.negotiation)
		decline_arrivals(call);
	else if (opposed)
		negotiation_concede(call);
}

/* If the negotiation still lacks a message from that peer, the peer took no part in it. */
static void on_forgotten(struct call *call, const struct peer *peer)
{
	bool awaited = false;

	LIST_EACH(at, &call->transfers)
		awaited |= OWNER(at, struct transfer, in_call)->peer == peer;
	if (awaited)
		negotiation_concede(call);
}

/* A rank that has finalized may have done its part without negotiating. */
static bool outlives(struct call *call, const struct error_info *error_info)
{
	if (!call->sequence || !call->signature.negotiation || call->context->lost ||
	    (error_info->cause != CAUSE_FINALIZED && error_info->cause != CAUSE_GONE))
		return false;
	negotiation_concede(call);
	return true;
}

const struct negotiator nccl_negotiator = {on_frame, catch_up, on_forgotten, outlives};
