/* Declining a ballot, and conceding one. */
#include "net/ballot.h"

#include "net/arrival.h"

static struct frame refusal(uint64_t channel, uint64_t sequence, struct signature signature)
{
	signature.ballot = false;
	return (struct frame){
		.type = FRAME_PROBE, .channel = channel, .key = sequence, .signature = signature};
}

static void decline_arrivals(struct call *call)
{
	struct frame frame = refusal(channel_id(call->channel), call->sequence, call->signature);

	LIST_EACH(at, &call->mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->signature.ballot) {
			peer_gossip(arrival->peer, &frame, NULL);
			arrival_free(arrival);
		}
	}
}

void ballot_concede(struct call *call)
{
	struct frame frame = refusal(channel_id(call->channel), call->sequence, call->signature);

	if (!call->signature.ballot || call_failed(call))
		return;
	call->signature.ballot = false;
	if (call->mailbox)
		decline_arrivals(call);
	channel_spread(call->channel, &frame, NULL);
	task_schedule(call->channel->net->loop, call->outvoted);
}

void ballot_withdraw(struct call *call)
{
	LIST_EACH(at, &call->transfers)
		transfer_cancel(OWNER(at, struct transfer, in_call));
}

bool ballot_on_frame(struct peer *peer, const struct frame *frame, struct call *call,
		     const struct signature *ours)
{
	if (!frame->signature.ballot) {
		if (!call || call_failed(call) || !ours->ballot)
			return false;
		ballot_concede(call);
		return true;
	}
	/* A forgotten call that had the bit has taken all its messages, and can only be probed. */
	if (ours ? !ours->ballot : frame->type != FRAME_PROBE) {
		struct frame answer = refusal(frame->channel, frame->key, frame->signature);

		peer_gossip(peer, &answer, NULL);
	}
	return false;
}

void ballot_catch_up(struct call *call)
{
	bool opposed = false;

	LIST_EACH(at, &call->mailbox->arrivals)
		opposed |= !OWNER(at, struct arrival, link)->signature.ballot;
	if (!call->signature.ballot)
		decline_arrivals(call);
	else if (opposed)
		ballot_concede(call);
}

void ballot_on_forgotten(struct call *call, const struct peer *peer)
{
	bool awaited = false;

	LIST_EACH(at, &call->transfers)
		awaited |= OWNER(at, struct transfer, in_call)->peer == peer;
	if (awaited)
		ballot_concede(call);
}

bool ballot_outlives(struct call *call, const struct verdict *verdict)
{
	if (!call->sequence || !call->signature.ballot || call->channel->lost ||
	    (verdict->cause != CAUSE_FINALIZED && verdict->cause != CAUSE_GONE))
		return false;
	ballot_concede(call);
	return true;
}
