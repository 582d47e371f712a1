/* Fails the calls of a revoked context, drops its messages, and tells the other members. */
#include "net/fault/revocation.h"

#include "net/p2p/call.h"
#include "runtime/base/text.h"

#include <errno.h>

static struct frame frame_for(const struct context *context)
{
	return (struct frame){.type = FRAME_REVOKE,
			      .length = (uint32_t)strlen(context->revoked->reason),
			      .total = context->revoked->recovers,
			      .context = context_id(context),
			      .key = (uint64_t)context->revoked->by};
}

void revocation_tell(const struct context *context, struct peer *peer)
{
	struct frame frame = frame_for(context);

	peer_try_notify(peer, &frame, context->revoked->reason);
}

void revocation_repeat(struct context *context)
{
	if (context->revoked) {
		struct frame frame = frame_for(context);

		context_tell_successor(context, &frame, context->revoked->reason);
	}
}

void revocation_spread(struct context *context)
{
	if (context->revoked) {
		struct frame frame = frame_for(context);

		context_spread(context, &frame, context->revoked->reason);
		revocation_repeat(context);
	}
}

/* A recovery follows a failure, so a collective that a loss has doomed reports that loss. */
static void fail_calls(struct context *context)
{
	LIST_EACH(at, &context->calls) {
		struct call *call = OWNER(at, struct call, link);

		if (call->sequence && context->lost && context->revoked->recovers) {
			struct error_info loss = peer_error_info(context->lost);

			call_fail(call, &loss);
		} else if (!call->survives_revoke) {
			call_fail_revoked(call);
		}
	}
}

/* Returns the senders' credit, which a group that is never released would keep for good. */
static void drop_messages(struct context *context)
{
	LIST_EACH(at, &context->mailboxes) {
		struct mailbox *mailbox = OWNER(at, struct mailbox, in_context);

		if (!mailbox->call && list_empty(&mailbox->receives) && list_empty(&mailbox->sends))
			mailbox_clear(context->net, mailbox);
	}
}

static void apply(struct context *context, int32_t by, bool recovers, const char *reason,
		  size_t length)
{
	if (context->revoked || context->state == CONTEXT_CLOSED)
		return;

	struct revocation *revocation = context->revoked = memory_alloc(sizeof(*revocation));
	if (!revocation) {
		net_fail(context->net, ENOMEM);
		return;
	}
	context->is_settled = false;
	revocation->by = by;
	revocation->recovers = recovers;
	text_copy(revocation->reason, sizeof(revocation->reason), reason, length);
	revocation_spread(context);
	fail_calls(context);
	drop_messages(context);
	net_notify_subscribers(context->net);
}

void revoke_context(struct context *context, bool recovers, const char *reason)
{
	apply(context, net_identity(context->net, context->net->rank), recovers, reason,
	      reason ? REASON_SIZE : 0);
}

bool revocation_on_frame(struct peer *peer, const struct frame *frame, const void *payload)
{
	if (frame->context & 1 || !net_is_identity(peer->net, frame->key))
		return false;

	struct context *context = peer->lost ? NULL : context_expect(peer->net, frame->context);
	if (context)
		apply(context, (int32_t)frame->key, frame->total, payload, frame->length);
	return true;
}
