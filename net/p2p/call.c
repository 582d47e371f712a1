/* Opens and closes calls. */
#include "net/p2p/call.h"

#include "net/p2p/delivery.h"
#include "net/p2p/match.h"
#include "net/p2p/mismatch.h"

#include <errno.h>

void call_fail_revoked(struct call *call)
{
	const struct net *net = call->context->net;
	int by = net_rank_of(net, (uint64_t)call->context->revoked->by);

	call_fail(call,
		  &(struct error_info){.cause = CAUSE_REVOKED, .rank = by < 0 ? net->rank : by});
}

/* Applies to a new collective the messages and failures that arrived before it was opened. */
static void catch_up(struct call *call)
{
	struct context *context = call->context;

	mismatch_check_arrivals(call);
	context->net->negotiator->catch_up(call);
	if (context->net->dropped_out.cause)
		call_fail(call, &context->net->dropped_out);
	if (context->revoked)
		call_fail_revoked(call);
	if (context->broken)
		mismatch_catch_up(call);
	if (call->mailbox->error_info)
		call_fail(call, call->mailbox->error_info);
	if (context->lost && context->lost->loss != LOSS_EVICTED &&
	    !list_empty(&call->mailbox->arrivals)) {
		/* The lost rank may have sent all that this collective needs before it exited. */
		context->net->handlers->start_grace(context->lost);
	} else if (context->lost) {
		struct error_info error_info = peer_error_info(context->lost);

		call_fail(call, &error_info);
	}
}

static inline void call_begin(struct call *call, struct context *context, uint64_t sequence)
{
	call->context = context;
	call->sequence = sequence;
	call->mailbox = NULL;
	call->error_info.cause = CAUSE_NONE;
	list_init(&call->transfers);
	list_init(&call->received);
	call->deliveries = NULL;
	call->post_flags = 0;
	call->last_rank = -1;
	call->waits_since = 0;
	call->survives_revoke = false;
	list_append(&context->calls, &call->link);
	context->users++;
}

void call_open_tagged(struct call *call, struct context *context, bool survives_revoke)
{
	call_begin(call, context, 0);
	call->survives_revoke = survives_revoke;
	if (context->net->dropped_out.cause)
		call_fail(call, &context->net->dropped_out);
	else if (context->revoked && !survives_revoke)
		call_fail_revoked(call);
}

NOINLINE static void open_late(struct call *call, enum cause refusal)
{
	if (refusal)
		call_fail_here(call, refusal, ENOMEM);
	if (call_register(call) && !refusal)
		catch_up(call);
}

void call_open_collective(struct call *call, struct context *context, enum cause refusal)
{
	struct net *net = context->net;

	call_begin(call, context, ++context->sequence);
	if (net->mailboxes.count)
		call->mailbox = mailbox_find(net, context_id(context), call->sequence);
	if (refusal || call->mailbox || context->broken || context->lost || context->revoked ||
	    net->dropped_out.cause)
		open_late(call, refusal);
}

NOINLINE void call_skip(struct context *context)
{
	struct call call = {0};

	task_init(&call.failed, NULL);
	call_open_collective(&call, context, CAUSE_SYSTEM);
	call_close(&call);
}

static void fail_transfers(struct call *call, const struct peer *peer,
			   const struct error_info *error_info)
{
	LIST_EACH(at, &call->transfers) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->peer == peer)
			transfer_fail(transfer, error_info);
	}
}

void calls_fail_transfers(struct peer *peer, const struct error_info *error_info)
{
	LIST_EACH(open, &peer->net->open_contexts) {
		LIST_EACH(at, &OWNER(open, struct context, link)->calls)
			fail_transfers(OWNER(at, struct call, link), peer, error_info);
	}
}

void pace_raise(struct pace *pace, size_t limit)
{
	size_t before = pace->limit;
	struct transfer *transfer = pace->transfer;

	pace->limit = limit;
	if (limit == before || !pace->waiter.pending || before >= transfer->message.data.size)
		return;
	if (transfer->state == RECEIVE_MATCHED)
		transfer_grant(transfer);
	else if (transfer->state == RECEIVE_COMPLETE)
		match_resume(transfer);
	else if (transfer->state == SEND_STREAM)
		send_resume(transfer);
}

static inline void remember(const struct call *call)
{
	struct history_entry *memory = &call->context->history[call->sequence % HISTORY];

	*memory = (struct history_entry){.sequence = call->sequence, .signature = call->signature};

	struct details *details =
		call->signature.digest ? context_details(call->context, call->sequence) : NULL;
	if (details)
		call->describe(call, details);
	if (call_failed(call)) {
		memory->cause = (uint8_t)call->error_info.cause;
		memory->rank = call->error_info.rank;
		memory->code = (int16_t)call->error_info.code;
		memory->told = true;
	}
}

void call_close(struct call *call)
{
	if (!call->sequence)
		match_close(call);
	while (!list_empty(&call->transfers))
		transfer_cancel(OWNER(call->transfers.next, struct transfer, in_call));
	if (call->deliveries)
		delivery_settle(call);
	/* A collective that ends late must not overwrite the history entry of a newer one. */
	if (call->sequence > call->context->history[call->sequence % HISTORY].sequence)
		remember(call);
	if (call->mailbox)
		mailbox_clear(call->context->net, call->mailbox);
	task_cancel(&call->failed);
	list_remove(&call->link);
	context_release(call->context);
}
