/* The messages of a negotiation, and the handlers through which net/ reports the frames and
 * failures that end one. */
#include "gpu/negotiation.h"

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
			peer_try_notify(arrival->peer, &frame, NULL);
			arrival_free(arrival);
		}
	}
}

void negotiation_fall_back(struct call *call)
{
	struct frame frame = refusal(context_id(call->context), call->sequence, call->signature);

	if (!call->signature.negotiation || call_failed(call))
		return;
	call->signature.negotiation = false;
	if (call->mailbox)
		decline_arrivals(call);
	context_spread(call->context, &frame, NULL);
	task_schedule(call->context->net->loop, call->fallback);
}

static struct message message_for(const struct negotiation *negotiation, int distance,
				  struct span data)
{
	struct op *op = negotiation->work->op;
	int size = op->group->size;

	return (struct message){.call = &op->call,
				.waiter = &negotiation->work->wake,
				.data = data,
				.key = op->call.sequence,
				.step = NEGOTIATION_STEP + negotiation->steps,
				.rank = (op->group->rank + distance + size) % size,
				.signature = op->call.signature};
}

/* Posting a message can itself fail the call or make it fall back, so this is checked each time. */
static bool still_negotiating(const struct negotiation *negotiation)
{
	const struct call *call = &negotiation->work->op->call;

	return !call_failed(call) && call->signature.negotiation;
}

static void send_receive(const struct negotiation *negotiation, const struct message *sent,
			 const struct message *received)
{
	if (still_negotiating(negotiation))
		transfer_send(sent);
	if (still_negotiating(negotiation))
		transfer_receive(received);
}

static bool step_is_over(const struct negotiation *negotiation)
{
	return still_negotiating(negotiation) && !negotiation->work->wake.pending;
}

/* Uses the dissemination pattern. That counts some ranks twice, which does not change an OR. */
co_result negotiation_or(struct negotiation *negotiation, void *data, size_t bytes)
{
	struct op *op = negotiation->work->op;

	CO_BEGIN(negotiation);
	if (bytes && !(negotiation->incoming = op_alloc(op, 1, bytes)))
		return CO_WAITING;
	for (negotiation->distance = 1; negotiation->distance < op->group->size;
	     negotiation->distance *= 2) {
		struct message sent =
			message_for(negotiation, negotiation->distance, span_of(data, bytes));
		struct message received = message_for(negotiation, -negotiation->distance,
						      span_of(negotiation->incoming, bytes));

		send_receive(negotiation, &sent, &received);
		negotiation->steps++;
		CO_AWAIT(negotiation, step_is_over(negotiation));
		for (size_t i = 0; i < bytes; i++)
			((unsigned char *)data)[i] |= negotiation->incoming[i];
	}
	CO_END(negotiation);
}

static co_result compare(struct negotiation *negotiation, struct pair_counts counts)
{
	CO_BEGIN(negotiation);
	for (int distance = 1; distance < negotiation->work->op->group->size; distance++) {
		struct message to = message_for(negotiation, distance, span_of(NULL, 0));
		struct message from = message_for(negotiation, -distance, span_of(NULL, 0));

		to.signature.count = counts.sent[to.rank];
		from.signature.count = counts.received[from.rank];
		send_receive(negotiation, &to, &from);
	}
	negotiation->steps++;
	CO_AWAIT(negotiation, step_is_over(negotiation));
	CO_END(negotiation);
}

co_result negotiation_open(struct negotiation *negotiation, struct pair_counts counts,
			   struct proposal *proposal)
{
	CO_BEGIN(&negotiation->opening);
	if (counts.sent)
		CO_CALL(&negotiation->opening, compare(negotiation, counts));
	CO_CALL(&negotiation->opening, negotiation_or(negotiation, proposal, sizeof(*proposal)));
	if (proposal->nccl && proposal->ipc) {
		/* This barrier lets every rank see the proposal before any falls back. */
		CO_CALL(&negotiation->opening, negotiation_or(negotiation, NULL, 0));
		negotiation_fall_back(&negotiation->work->op->call);
		return CO_WAITING;
	}
	CO_END(&negotiation->opening);
}

void negotiation_abandon(struct device_op *work)
{
	LIST_EACH(at, &work->op->call.transfers)
		transfer_cancel(OWNER(at, struct transfer, in_call));
	copy_batches_finish(op_loop(work->op)); /* a copy would count the waiter down again */
	work->wake.pending = 0;
}

bool pair_counts_init(struct pair_counts *counts, struct op *op)
{
	size_t size = (size_t)op->group->size;

	if (!(counts->sent = op_alloc(op, 2 * size, sizeof(uint64_t))))
		return false;
	memset(counts->sent, 0, 2 * size * sizeof(uint64_t));
	counts->received = counts->sent + size;
	for (int rank = 0; shapes[op->future.kind].dense && rank < op->group->size; rank++) {
		counts->sent[rank] = block_size(&op->in, rank) / op->plan.element;
		counts->received[rank] = block_size(&op->out, rank) / op->plan.element;
	}
	return true;
}

static bool on_frame(struct peer *peer, const struct frame *frame, struct call *call,
		     const struct signature *ours)
{
	if (!frame->signature.negotiation) {
		if (!call || call_failed(call) || !ours->negotiation)
			return false;
		negotiation_fall_back(call);
		return true;
	}
	/* If the call has ended here and was negotiating, it has received all its messages, so only
	 * a probe can still arrive. Any other frame means that it was not negotiating. */
	if (ours ? !ours->negotiation : frame->type != FRAME_PROBE) {
		struct frame answer = refusal(frame->context, frame->key, frame->signature);

		peer_try_notify(peer, &answer, NULL);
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
		negotiation_fall_back(call);
}

/* If the negotiation still lacks a message from that peer, the peer took no part in it. */
static void on_forgotten(struct call *call, const struct peer *peer)
{
	bool awaited = false;

	LIST_EACH(at, &call->transfers)
		awaited |= OWNER(at, struct transfer, in_call)->peer == peer;
	if (awaited)
		negotiation_fall_back(call);
}

/* A rank that has finalized may have finished the call without negotiating. So the call falls back
 * instead of failing. */
static bool outlives(struct call *call, const struct error_info *error_info)
{
	if (!call->sequence || !call->signature.negotiation || call->context->lost ||
	    (error_info->cause != CAUSE_FINALIZED && error_info->cause != CAUSE_GONE))
		return false;
	negotiation_fall_back(call);
	return true;
}

const struct negotiator nccl_negotiator = {on_frame, catch_up, on_forgotten, outlives};
