/* Copies a message straight from the link if its receive is posted. Links are always drained, so an
 * eager message without a receive is buffered, and such an offer is dropped. A collective's
 * messages are matched here, by their step, and tagged messages in match.c. */
#include "net/p2p/receive.h"

#include "net/p2p/arrival.h"
#include "net/p2p/ask.h"
#include "net/p2p/match.h"
#include "net/p2p/mismatch.h"

#include <errno.h>

/* Compares the counts, which mismatch_check skips for a pairwise collective. If they differ, fails
 * the call and returns false. */
static inline bool fits(const struct message *message, const struct peer *peer,
			const struct signature *theirs)
{
	if (theirs->count == message->signature.count)
		return true;
	mismatch_report(message->call->context, message->key, peer, &message->signature, theirs);
	return false;
}

static struct arrival *find_arrival(const struct mailbox *mailbox, const struct peer *peer,
				    uint32_t step)
{
	LIST_EACH(at, &mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->peer == peer && arrival->step == step)
			return arrival;
	}
	return NULL;
}

NOINLINE static void adopt(const struct message *message, struct mailbox *mailbox,
			   struct arrival *arrival)
{
	struct peer *peer = arrival->peer;
	bool fit = fits(message, peer, &arrival->signature);

	if (fit && arrival->total != message->data.size) {
		call_fail(message->call, &(struct error_info){.cause = CAUSE_LOST,
							      .rank = peer->rank,
							      .code = LOSS_GARBAGE});
	} else if (fit) {
		struct transfer *rest = NULL;

		message_take(message, 0, span_of(arrival->data, arrival->filled));
		if (arrival->filled < arrival->total)
			rest = transfer_new(message, peer, RECEIVE_MATCHED);
		if (rest && transfer_post(rest, mailbox, offsetof(struct mailbox, receives)))
			rest->moved = arrival->filled;
	}
	arrival_free(arrival);
}

/* Whether `frame` is the whole message that `like` describes. A tagged count is a capacity. */
static inline bool is_like(const struct frame *frame, const struct frame *like)
{
	const struct signature *ours = &like->signature, *theirs = &frame->signature;

	if (frame->type != FRAME_EAGER || frame->tagged != like->tagged ||
	    frame->key != like->key || frame->context != like->context ||
	    frame->length != frame->total)
		return false;
	if (like->tagged)
		return theirs->type == ours->type && theirs->count <= ours->count &&
		       frame->length == theirs->count * tutti_type_size(ours->type);
	return frame->total == like->total && frame->step == like->step &&
	       memcmp(theirs, ours, sizeof(*ours)) == 0;
}

/* An invalid frame stays in the link, so that peer_receive reports it. */
bool receive_matches(const struct peer *peer, const struct frame *like, const struct peeked *seen)
{
	return is_like(&seen->frame, like) &&
	       eager_cost(seen->frame.length) <= peer->net->allowance - peer->held &&
	       peer_credit_is_valid(peer, &seen->frame);
}

void receive_consume(struct peer *peer, const struct peeked *seen)
{
	size_t cost = eager_cost(seen->frame.length);

	peer_apply_header(peer, &seen->frame);
	peer->held += cost;
	peer_return_credit(peer, cost);
	peer->link->class->consume(peer->link, seen);
}

NOINLINE bool receive_needs_core(const struct context *context)
{
	for (int rank = 0; rank < context->size; rank++) {
		const struct peer *peer = context->net->peers[context_member(context, rank)];
		struct link *link = peer ? peer->link : NULL;

		if (rank != context->rank &&
		    (!link || !link->class->needs_core || link->class->needs_core(link)))
			return true;
	}
	return false;
}

/* If the message is the link's next frame, receives it without a transfer or a mailbox. */
static inline bool catch_next(struct peer *peer, const struct message *message)
{
	struct frame like = message_frame(message, FRAME_EAGER);
	struct peeked seen;

	like.total = (uint32_t)MIN(message->data.size, UINT32_MAX);
	if (!receive_peek(peer, &like, &seen, &message->call->spins))
		return false;
	if (like.tagged) {
		message->call->count = seen.frame.signature.count;
		message->call->source = message->rank;
	}
	message_take_frame(message, peer, 0, span_of(seen.payload, seen.frame.length));
	receive_consume(peer, &seen);
	return true;
}

HOT static void post_receive(const struct message *message, struct peer *peer,
			     struct mailbox *mailbox)
{
	struct arrival *arrival = mailbox ? find_arrival(mailbox, peer, message->step) : NULL;

	if (arrival) {
		adopt(message, mailbox, arrival);
		return;
	}
	if (peer->state == PEER_ENDED) {
		struct error_info error_info = peer_error_info(peer);

		call_fail(message->call, &error_info);
		return;
	}

	struct transfer *receive = transfer_new(message, peer, RECEIVE_POSTED);
	if (receive && transfer_post(receive, mailbox, offsetof(struct mailbox, receives)))
		ask_for(receive);
}

HOT void transfer_receive(const struct message *message)
{
	struct peer *peer = message_peer(message);
	struct mailbox *mailbox = message->call->mailbox;

	if (call_failed(message->call))
		return;
	if (peer->net->dropped_out.cause || (mailbox && !list_empty(&mailbox->arrivals)) ||
	    !catch_next(peer, message))
		post_receive(message, peer, mailbox);
}

HOT void transfer_receive_tagged(const struct message *message, struct pace *pace)
{
	struct peer *peer = message->rank < 0 ? NULL : message_peer(message);
	struct frame like = message_frame(message, FRAME_EAGER);

	if (call_failed(message->call))
		return;
	/* A message that is received in place cannot be given back, so this needs `alone`. */
	if (message->alone && peer && !peer->net->dropped_out.cause && match_is_idle(peer, &like) &&
	    catch_next(peer, message))
		return;

	struct transfer *receive = transfer_new(message, peer, RECEIVE_POSTED);
	if (!receive)
		return;
	if (pace)
		pace_attach(pace, receive);
	match_post(receive);
}

static inline struct transfer *find_receive(const struct mailbox *mailbox, const struct peer *peer,
					    const struct frame *frame)
{
	if (!mailbox)
		return NULL;
	LIST_EACH(at, &mailbox->receives) {
		struct transfer *receive = OWNER(at, struct transfer, in_mailbox);

		if (receive->peer == peer && receive->message.step == frame->step)
			return receive;
	}
	return NULL;
}

/* Marks the receive as matched. If the counts differ, frees it and returns false. */
static inline bool match(struct transfer *receive, const struct frame *frame)
{
	if (receive->state == RECEIVE_POSTED &&
	    !fits(&receive->message, receive->peer, &frame->signature)) {
		transfer_cancel(receive);
		return false;
	}
	receive->state = RECEIVE_MATCHED;
	return true;
}

/* If the sender has cancelled the payload, the collective waits for the sender's error info, which
 * names the real cause. It cannot finish with wrong data meanwhile, because the sender cancels all
 * later pieces of the message too before it reuses the buffer. */
static inline bool deliver(struct transfer *receive, const struct frame *frame, const void *payload,
			   const _Atomic uint16_t *cancelled)
{
	if (!transfer_take(receive, frame, payload, cancelled))
		return false;
	if (!payload_was_cancelled(cancelled) && receive->moved == receive->message.data.size)
		transfer_finish(receive);
	return true;
}

NOINLINE static bool keep(struct peer *peer, struct mailbox *mailbox, const struct frame *frame,
			  const void *payload)
{
	struct net *net = peer->net;
	struct arrival *arrival = arrival_new(peer, &frame->signature, frame->step, frame->total);

	if (!arrival)
		return true;
	arrival->on_credit = true;
	if (!mailbox && !(mailbox = mailbox_expect(net, frame->context, frame->key))) {
		arrival_free(arrival);
		net_fail(net, ENOMEM);
		return true;
	}
	list_append(&mailbox->arrivals, &arrival->link);
	return arrival_fill(arrival, frame, payload);
}

/* Whether a receive may still come for this frame. `mailbox` is a collective's, or NULL. */
static inline bool wanted(struct peer *peer, const struct frame *frame, struct mailbox *mailbox)
{
	if (peer->net->dropped_out.cause)
		return false; /* an earlier message may have been dropped, so accept no later one */
	if (!frame->tagged)
		return mismatch_check(peer, frame, mailbox) != CALL_OVER;

	const struct context *context = context_find(peer->net, frame->context);
	return !context || (context->state != CONTEXT_CLOSED && !context->revoked);
}

static inline struct mailbox *collective_mailbox(const struct peer *peer, const struct frame *frame)
{
	return frame->tagged ? NULL : mailbox_find(peer->net, frame->context, frame->key);
}

static inline bool on_eager(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = collective_mailbox(peer, frame);
	size_t cost = eager_cost(frame->total);

	if (cost > peer->net->allowance - peer->held)
		return false;
	peer->held += cost;
	if (!wanted(peer, frame, mailbox)) {
		peer_return_credit(peer, cost);
		return true;
	}
	if (frame->tagged)
		return match_on_eager(peer, frame, payload);

	struct transfer *receive = find_receive(mailbox, peer, frame);
	if (!receive)
		return keep(peer, mailbox, frame, payload);
	peer_return_credit(peer, cost);
	return !match(receive, frame) || (frame->total == receive->message.data.size &&
					  deliver(receive, frame, payload, NULL));
}

bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *cancelled)
{
	if (frame->context & 1)
		return false;
	if (frame->type == FRAME_EAGER)
		return !cancelled && on_eager(peer, frame, payload);
	if (frame->tagged)
		return peer->net->dropped_out.cause ||
		       match_on_data(peer, frame, payload, cancelled);

	struct mailbox *mailbox = collective_mailbox(peer, frame);
	if (!mailbox || !wanted(peer, frame, mailbox))
		return true;

	struct transfer *receive = find_receive(mailbox, peer, frame);
	if (receive)
		return !match(receive, frame) || deliver(receive, frame, payload, cancelled);

	struct arrival *arrival = find_arrival(mailbox, peer, frame->step);
	return !arrival || (!cancelled && arrival_fill(arrival, frame, payload));
}

struct span receive_destination(struct peer *peer, const struct frame *frame)
{
	struct transfer *receive =
		frame->tagged ? match_find(peer, frame)
			      : find_receive(collective_mailbox(peer, frame), peer, frame);

	if (!receive || receive->state != RECEIVE_MATCHED || receive->message.combine ||
	    call_failed(receive->message.call))
		return span_of(NULL, 0);
	return span_run(span_after(receive->message.data, receive->moved));
}

bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)payload;
	ask_note_offer(peer);
	if (frame->context & 1)
		return false;

	struct mailbox *mailbox = collective_mailbox(peer, frame);
	if (!wanted(peer, frame, mailbox))
		return true;

	struct transfer *receive = find_receive(mailbox, peer, frame);
	if (frame->tagged)
		match_on_offer(peer, frame);
	else if (receive && match(receive, frame))
		transfer_grant(receive);
	return true;
}
