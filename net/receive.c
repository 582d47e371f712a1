/* Receiving: matches messages with receives, in the order of both, and takes their bytes straight
 * out of the link. Links are always drained, so what has no receive yet is kept or forgotten. */
#include "net/receive.h"

#include "net/ask.h"
#include "net/loss.h"
#include "net/news.h"

#include <errno.h>

NOINLINE void arrival_free(struct arrival *arrival)
{
	struct pool *pool = arrival->peer->net->pool;

	peer_repay(arrival->peer, eager_cost(arrival->total));
	list_remove(&arrival->link);
	pool_return(pool, arrival->data, arrival->total);
	pool_return(pool, arrival, sizeof(*arrival));
}

static void forget_partial(struct table_entry *entry, void *arg)
{
	struct mailbox *mailbox = (struct mailbox *)entry;
	struct peer *peer = arg;

	LIST_EACH(at, &mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->peer == peer && arrival->filled < arrival->total)
			arrival_free(arrival);
	}
	mailbox_tidy(peer->net, mailbox);
}

void receive_forget_partial(struct peer *peer)
{
	table_visit(&peer->net->mailboxes, forget_partial, peer);
}

static inline void take(const struct message *message, size_t offset, struct span bytes)
{
	struct span to = span_slice(message->data, offset, bytes.size);

	if (message->combine && message->streams)
		span_combine_streaming(message->combine, to,
				       span_slice(message->operand, offset, bytes.size), bytes);
	else if (message->combine)
		span_combine(message->combine, to, span_slice(message->operand, offset, bytes.size),
			     bytes);
	else if (message->streams)
		span_stream(to, bytes);
	else
		span_copy(to, bytes);
}

static void refuse(struct peer *peer, const struct message *message, uint32_t step,
		   enum cause cause)
{
	struct frame frame = message_frame(message, FRAME_REFUSE);

	frame.step = step;
	frame.total = cause;
	peer_notify(peer, &frame, NULL);
}

void receive_retract(struct transfer *receive)
{
	if (receive->state == RECEIVE_MATCHED && message_tagged(&receive->message))
		refuse(receive->peer, &receive->message, receive->message.step, CAUSE_ABORTED);
}

COLD static void reject(const struct message *message, struct peer *peer, uint32_t step,
			const struct signature *theirs)
{
	bool same_type = theirs->type == message->signature.type;
	struct verdict verdict = {.cause = same_type ? CAUSE_TOO_LARGE : CAUSE_WRONG_TYPE,
				  .rank = peer->net->rank,
				  .key = message->key,
				  .sides = {{peer->rank, 0, *theirs, ""},
					    {peer->net->rank, 0, message->signature, ""}}};

	if (!message_tagged(message)) {
		news_mismatch(message->call->channel, message->key, peer, &message->signature,
			      theirs);
		return;
	}
	call_fail(message->call, &verdict);
	refuse(peer, message, step, verdict.cause);
}

/* Binds a receive to the message that it has matched. False, with the call failed, if they do not
 * fit. For a collective, only the count of a pairwise one is still to be checked. */
static inline bool fit(struct message *message, struct peer *peer, uint32_t step,
		       const struct signature *theirs)
{
	uint64_t capacity = message->signature.count;
	bool tagged = message_tagged(message);

	if (tagged ? theirs->type != message->signature.type || theirs->count > capacity
		   : theirs->count != capacity) {
		reject(message, peer, step, theirs);
		return false;
	}
	if (tagged) {
		message->step = step;
		message->data.size = capacity ? message->data.size / capacity * theirs->count : 0;
		message->call->count = theirs->count;
		message->call->source =
			message->rank >= 0 ? message->rank
					   : channel_rank_of(message->call->channel, peer->rank);
	}
	return true;
}

static struct arrival *find_arrival(const struct mailbox *mailbox, const struct peer *peer,
				    bool any_step, uint32_t step)
{
	LIST_EACH(at, &mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if ((!peer || arrival->peer == peer) && (any_step || arrival->step == step))
			return arrival;
	}
	return NULL;
}

NOINLINE static void adopt(struct message message, struct mailbox *mailbox, struct arrival *arrival)
{
	struct peer *peer = arrival->peer;
	bool fits = fit(&message, peer, arrival->step, &arrival->signature);

	if (fits && arrival->total != message.data.size) {
		call_fail(message.call, &(struct verdict){.cause = CAUSE_LOST,
							  .rank = peer->rank,
							  .code = LOSS_GARBAGE});
	} else if (fits) {
		struct transfer *rest = NULL;

		take(&message, 0, span_of(arrival->data, arrival->filled));
		if (arrival->filled < arrival->total)
			rest = transfer_new(&message, peer, RECEIVE_MATCHED);
		if (rest && transfer_post(rest, mailbox, offsetof(struct mailbox, receives)))
			rest->moved = arrival->filled;
	}
	arrival_free(arrival);
	mailbox_tidy(peer->net, mailbox);
}

/* A tagged receive's count is a capacity, and its step is not known yet. */
static inline bool is_like(const struct frame *frame, const struct frame *like)
{
	const struct signature *ours = &like->signature, *theirs = &frame->signature;

	if (frame->type != FRAME_EAGER || frame->tagged != like->tagged ||
	    frame->key != like->key || frame->channel != like->channel ||
	    frame->length != frame->total)
		return false;
	if (like->tagged)
		return theirs->type == ours->type && theirs->count <= ours->count &&
		       frame->length == theirs->count * tutti_type_size(ours->type);
	return frame->total == like->total && frame->step == like->step &&
	       memcmp(theirs, ours, sizeof(*ours)) == 0;
}

/* Whatever is amiss with a frame is left for peer_receive to find. */
bool receive_peek(struct peer *peer, const struct frame *like, struct glimpse *seen)
{
	return peer && peer->link && peer->link->class->peek &&
	       peer->link->class->peek(peer->link, like->total, seen) &&
	       is_like(&seen->frame, like) &&
	       eager_cost(seen->frame.length) <= peer->net->allowance - peer->held &&
	       peer_believes(peer, &seen->frame);
}

void receive_pass(struct peer *peer, const struct glimpse *seen)
{
	size_t cost = eager_cost(seen->frame.length);

	peer_hear(peer, &seen->frame);
	peer->held += cost;
	peer_repay(peer, cost);
	peer->link->class->pass(peer->link, seen);
}

NOINLINE bool receive_needs_core(const struct channel *channel)
{
	for (int rank = 0; rank < channel->size; rank++) {
		const struct peer *peer = channel->net->peers[channel_member(channel, rank)];
		struct link *link = peer ? peer->link : NULL;

		if (rank != channel->rank &&
		    (!link || !link->class->needs_core || link->class->needs_core(link)))
			return true;
	}
	return false;
}

/* Takes a message that is next in the link. That spares a receive which need not wait all that it
 * would wait with. */
static inline bool catch_next(struct peer *peer, const struct message *message)
{
	struct frame like = message_frame(message, FRAME_EAGER);
	struct glimpse seen;

	like.total = (uint32_t)MIN(message->data.size, UINT32_MAX);
	if (!receive_peek(peer, &like, &seen))
		return false;
	if (like.tagged) {
		message->call->count = seen.frame.signature.count;
		message->call->source = message->rank;
	}
	take(message, 0, span_of(seen.payload, seen.frame.length));
	receive_pass(peer, &seen);
	return true;
}

/* A tag's mailbox may hold an earlier message or an earlier receive, which must go first. */
static inline bool may_catch(const struct message *message, const struct mailbox *mailbox)
{
	return !message_net(message)->collapse.cause &&
	       (!mailbox || (!message_tagged(message) && list_empty(&mailbox->arrivals)));
}

HOT static void post_receive(const struct message *message, struct peer *peer,
			     struct mailbox *mailbox)
{
	bool tagged = message_tagged(message);
	struct arrival *arrival =
		mailbox ? find_arrival(mailbox, peer, tagged, message->step) : NULL;
	if (arrival) {
		adopt(*message, mailbox, arrival);
		return;
	}
	if (peer && peer->state == PEER_ENDED) {
		struct verdict verdict = peer_verdict(peer);

		call_fail(message->call, &verdict);
		return;
	}

	struct transfer *receive = transfer_new(message, peer, RECEIVE_POSTED);
	if (receive && transfer_post(receive, mailbox, offsetof(struct mailbox, receives)))
		ask_for(receive);
}

HOT void transfer_receive(const struct message *message)
{
	struct peer *peer = message->rank < 0 ? NULL : message_peer(message);

	if (call_failed(message->call))
		return;

	struct mailbox *mailbox = message_mailbox(message);
	if (!may_catch(message, mailbox) || !catch_next(peer, message))
		post_receive(message, peer, mailbox);
}

void transfer_receive_paced(const struct message *message, struct pace *pace)
{
	transfer_receive(message);
	pace_attach(pace, message->call);
	if (!pace->waiter.pending) /* it had all arrived */
		pace->moved = message->data.size / message->signature.count * message->call->count;
}

/* The receive that a frame is for: the oldest that fits a tagged message which is `fresh`, and else
 * the one with its step. A tagged receive whose call has failed matches nothing more. */
static inline struct transfer *find_receive(const struct mailbox *mailbox, const struct peer *peer,
					    const struct frame *frame, bool fresh)
{
	if (!mailbox)
		return NULL;
	LIST_EACH(at, &mailbox->receives) {
		struct transfer *receive = OWNER(at, struct transfer, in_mailbox);
		bool posted = receive->state == RECEIVE_POSTED;

		if (frame->tagged && fresh) {
			if (posted && (!receive->peer || receive->peer == peer) &&
			    !call_failed(receive->message.call))
				return receive;
		} else if (receive->peer == peer && receive->message.step == frame->step &&
			   !(frame->tagged && posted)) {
			return receive;
		}
	}
	return NULL;
}

/* False, with the receive gone, if the message does not fit it. */
static inline bool match(struct transfer *receive, struct peer *peer, const struct frame *frame)
{
	if (receive->state == RECEIVE_MATCHED)
		return true;
	if (!fit(&receive->message, peer, frame->step, &frame->signature)) {
		transfer_cancel(receive);
		return false;
	}
	receive->state = RECEIVE_MATCHED;
	receive->peer = peer;
	return true;
}

/* Bytes may be cut only between elements, of which the largest has 8. */
static inline bool may_follow(size_t done, size_t length, size_t total, bool combines)
{
	return length == total - done || (length < total - done && (!combines || length % 8 == 0));
}

/* A collective waits for the sender's verdict, which says who really ended it. It cannot finish
 * wrongly meanwhile: a message's later pieces are withdrawn too before any of it is written again.
 */
COLD static bool on_withdrawn(struct transfer *receive, const struct frame *frame)
{
	if (frame->tagged)
		transfer_fail(receive, &(struct verdict){.cause = CAUSE_ABORTED,
							 .rank = receive->peer->rank});
	else
		receive->moved += frame->length;
	return true;
}

static inline bool deliver(struct transfer *receive, const struct frame *frame, const void *payload,
			   const _Atomic uint16_t *withdrawn)
{
	const struct message *message = &receive->message;

	if (!may_follow(receive->moved, frame->length, message->data.size, message->combine))
		return false;
	take(message, receive->moved, span_of(payload, frame->length));
	if (withdrawn) {
		/* Pairs with the fence in the link's withdraw: if any byte that was read came from
		 * after the withdrawal, so does the flag. */
		atomic_thread_fence(memory_order_seq_cst);
		if (*withdrawn)
			return on_withdrawn(receive, frame);
	}
	receive->moved += frame->length;
	if (receive->pace)
		pace_report(receive);
	if (receive->moved == message->data.size)
		transfer_finish(receive);
	return true;
}

static bool fill(struct arrival *arrival, const struct frame *frame, const void *payload)
{
	if (!may_follow(arrival->filled, frame->length, arrival->total, !frame->tagged))
		return false;
	span_copy(span_of(arrival->data + arrival->filled, frame->length),
		  span_of(payload, frame->length));
	arrival->filled += frame->length;
	return true;
}

NOINLINE static bool keep(struct peer *peer, struct mailbox *mailbox, const struct frame *frame,
			  const void *payload)
{
	struct net *net = peer->net;
	struct arrival *arrival = pool_take(net->pool, sizeof(*arrival));
	char *data = pool_take(net->pool, frame->total);

	if (arrival && data && !mailbox)
		mailbox = mailbox_new(net, frame->channel, frame->key, frame->tagged);
	if (!arrival || !data || !mailbox) {
		pool_return(net->pool, arrival, sizeof(*arrival));
		pool_return(net->pool, data, frame->total);
		loss_collapse(net, CAUSE_SYSTEM, net->rank, ENOMEM);
		return true;
	}
	*arrival = (struct arrival){.peer = peer,
				    .signature = frame->signature,
				    .step = frame->step,
				    .total = frame->total,
				    .data = data};
	list_append(&mailbox->arrivals, &arrival->link);
	return fill(arrival, frame, payload);
}

/* Whether a receive may still come for this frame. */
static inline bool wanted(struct peer *peer, const struct frame *frame, struct mailbox *mailbox)
{
	if (peer->net->collapse.cause)
		return false; /* an earlier message may have been dropped */
	if (!frame->tagged)
		return news_check(peer, frame, mailbox) != CALL_OVER;

	const struct channel *channel = mailbox ? NULL : channel_find(peer->net, frame->channel);
	return !channel || channel->state != CHANNEL_CLOSED;
}

static inline bool on_eager(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_of(peer->net, frame);
	size_t cost = eager_cost(frame->total);

	if (cost > peer->net->allowance - peer->held)
		return false;
	peer->held += cost;
	if (!wanted(peer, frame, mailbox)) {
		peer_repay(peer, cost);
		return true;
	}

	struct transfer *receive = find_receive(mailbox, peer, frame, true);
	if (!receive)
		return keep(peer, mailbox, frame, payload);
	peer_repay(peer, cost);
	return !match(receive, peer, frame) || (frame->total == receive->message.data.size &&
						deliver(receive, frame, payload, NULL));
}

bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *withdrawn)
{
	if (frame->channel & 1)
		return false;
	if (frame->type == FRAME_EAGER)
		return !withdrawn && on_eager(peer, frame, payload);

	struct mailbox *mailbox = mailbox_of(peer->net, frame);
	if (!mailbox || !wanted(peer, frame, mailbox))
		return true;

	struct transfer *receive = find_receive(mailbox, peer, frame, false);
	if (receive)
		return !match(receive, peer, frame) || deliver(receive, frame, payload, withdrawn);

	struct arrival *arrival = find_arrival(mailbox, peer, false, frame->step);
	return !arrival || (!withdrawn && fill(arrival, frame, payload));
}

struct span peer_landing(struct peer *peer, const struct frame *frame)
{
	struct transfer *receive = find_receive(mailbox_of(peer->net, frame), peer, frame, false);

	if (!receive || receive->state != RECEIVE_MATCHED || receive->message.combine ||
	    call_failed(receive->message.call))
		return span_of(NULL, 0);
	return span_run(span_after(receive->message.data, receive->moved));
}

void receive_grant(struct transfer *receive)
{
	struct frame ready = message_frame(&receive->message, FRAME_READY);

	if (receive->pace && receive->pace->limit < receive->message.data.size)
		ready.total = (uint32_t)(receive->pace->limit / PACE_UNIT);
	peer_notify(receive->peer, &ready, NULL);
}

bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_of(peer->net, frame);

	(void)payload;
	ask_note_offer(peer);
	if (frame->channel & 1)
		return false;

	struct transfer *receive =
		wanted(peer, frame, mailbox) ? find_receive(mailbox, peer, frame, true) : NULL;
	if (receive && match(receive, peer, frame))
		receive_grant(receive);
	return true;
}

bool receive_on_recall(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_of(peer->net, frame);

	(void)payload;
	if (!frame->tagged || !mailbox)
		return frame->tagged;

	struct transfer *receive = find_receive(mailbox, peer, frame, false);
	struct arrival *arrival = find_arrival(mailbox, peer, false, frame->step);
	if (receive) {
		transfer_fail(receive,
			      &(struct verdict){.cause = CAUSE_ABORTED, .rank = peer->rank});
	} else if (arrival && arrival->filled < arrival->total) {
		arrival_free(arrival);
		mailbox_tidy(peer->net, mailbox);
	}
	return true;
}
