/* Creates, posts and ends transfers. Sends and receives share this code. */
#include "net/p2p/transfer.h"

#include "net/wire/credit.h"

#include <errno.h>

bool eager_sized(const struct net *net, size_t bytes, bool tagged)
{
	return bytes <= (tagged ? EAGER_TAGGED_BYTES : EAGER_COLLECTIVE_BYTES) &&
	       eager_cost(bytes) <= net->allowance / 2;
}

struct transfer *transfer_new(const struct message *message, struct peer *peer,
			      enum transfer_state state)
{
	struct transfer *transfer = pool_take(message_net(message)->pool, sizeof(*transfer));

	if (!transfer) {
		call_fail_here(message->call, CAUSE_SYSTEM, ENOMEM);
		return NULL;
	}
	list_init(&transfer->outgoing.link);
	transfer->retract = NULL;
	list_append(&message->call->transfers, &transfer->in_call);
	transfer->mailbox = NULL;
	transfer->peer = peer;
	transfer->state = state;
	transfer->zero_copy = transfer->steps_aside = false;
	transfer->granted = 0;
	transfer->pace = NULL;
	transfer->arrival = NULL;
	transfer->moved = transfer->mark = transfer->ticket = 0;
	transfer->message = *message;
	message->waiter->pending++;
	return transfer;
}

void transfer_unpost(struct transfer *transfer)
{
	if (!transfer->mailbox)
		return;
	list_remove(&transfer->in_mailbox);
	mailbox_tidy(message_net(&transfer->message), transfer->mailbox);
	transfer->mailbox = NULL;
}

static inline void transfer_free(struct transfer *transfer)
{
	transfer_unpost(transfer);
	list_remove(&transfer->outgoing.link);
	list_remove(&transfer->in_call);
	pool_return(message_net(&transfer->message)->pool, transfer, sizeof(*transfer));
}

bool transfer_post(struct transfer *transfer, struct mailbox *mailbox, size_t list_offset)
{
	const struct message *message = &transfer->message;

	if (!mailbox)
		mailbox = message_tagged(message) ? mailbox_new_tagged(message->call->context,
								       message->key, transfer->peer)
						  : call_register(message->call);
	if (!mailbox) {
		call_fail_here(message->call, CAUSE_SYSTEM, ENOMEM);
		transfer_free(transfer);
		return false;
	}
	transfer->mailbox = mailbox;
	list_append((struct list *)(void *)((char *)mailbox + list_offset), &transfer->in_mailbox);
	return true;
}

void pace_attach(struct pace *pace, struct transfer *transfer)
{
	pace->transfer = transfer;
	transfer->pace = pace;
}

NOINLINE void pace_report(const struct transfer *transfer)
{
	transfer->pace->moved = transfer->moved;
	task_schedule(message_net(&transfer->message)->loop, &transfer->pace->waiter.task);
}

/* A call that has failed may not leave any copy behind: see call_fail. */
NOINLINE void message_take_later(const struct message *message, size_t offset, struct span bytes)
{
	struct copy copy = {.to = span_slice(message->data, offset, bytes.size),
			    .from = bytes,
			    .combine = message->combine,
			    .streams = message->streams,
			    .waiter = message->waiter};

	if (message->combine)
		copy.operand = span_slice(message->operand, offset, bytes.size);
	if (copy.to.layout || copy.operand.layout || call_failed(message->call))
		message_take(message, offset, bytes);
	else
		copy_batch_add(message_net(message)->loop, context_id(message->call->context),
			       &copy);
}

void transfer_grant(struct transfer *receive)
{
	struct frame ready = message_frame(&receive->message, FRAME_READY);

	if (receive->pace && receive->pace->limit < receive->message.data.size)
		ready.total = (uint32_t)(receive->pace->limit / PACE_UNIT);
	ready.signature.negotiation |= transfer_bypasses(receive);
	peer_notify(receive->peer, &ready, NULL);
}

NOINLINE static void count_wait(struct call *call, struct peer *peer)
{
	int64_t now = loop_now(call->context->net->loop);

	peer->wait_ns += now - call->waits_since;
	call->waits_since = now;
}

void transfer_count_down(struct transfer *transfer)
{
	struct call *call = transfer->message.call;

	call->last_rank = transfer->message.rank;
	if (call->sequence && call->waits_since)
		count_wait(call, transfer->peer);
	waiter_count_down(message_net(&transfer->message)->loop, transfer->message.waiter);
}

void transfer_finish(struct transfer *transfer)
{
	transfer_count_down(transfer);
	transfer_free(transfer);
}

NOINLINE void transfer_cancel(struct transfer *transfer)
{
	if (transfer->retract)
		transfer->retract(transfer);
	transfer_free(transfer);
}

void transfer_fail(struct transfer *transfer, const struct error_info *error_info)
{
	struct error_info about = *error_info;

	if (message_tagged(&transfer->message))
		about.key = transfer->message.key;
	/* Ignore the failure of a negotiation message once the call has stopped negotiating. */
	if (!transfer->message.signature.negotiation ||
	    transfer->message.call->signature.negotiation)
		call_fail(transfer->message.call, &about);
	transfer_cancel(transfer);
}
