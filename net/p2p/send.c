/* A small message is sent eagerly if there is enough credit. Any other goes by rendezvous, and
 * costs the receiver no memory: the OFFER (MPI's RTS) is dropped unless a receive matches it, and a
 * receive that is posted later asks for the message. READY is MPI's CTS.
 *
 * Unfinished sends with the same peer and tag stay in their mailbox, in order, and delay no other
 * sends. Only the first sends data, and only the oldest without a READY is offered. A paced send
 * whose first bytes are not ready is still matched in order, but lets later sends finish first,
 * because its device may be waiting for them. */
#include "net/p2p/send.h"

#include "net/p2p/delivery.h"
#include "net/p2p/mismatch.h"
#include "net/p2p/tuning.h"

static struct transfer *send_at(const struct list *link)
{
	return OWNER(link, struct transfer, in_mailbox);
}

static bool is_waiting(const struct transfer *send)
{
	return send->state <= SEND_OFFERED;
}

static struct transfer *find_send(const struct mailbox *mailbox, const struct peer *peer,
				  uint32_t step)
{
	if (!mailbox)
		return NULL;
	LIST_EACH(at, &mailbox->sends) {
		if (send_at(at)->peer == peer && send_at(at)->message.step == step)
			return send_at(at);
		if (send_at(at)->state == SEND_BEHIND) /* the peer cannot know of a later send */
			break;
	}
	return NULL;
}

static void enqueue(struct transfer *send)
{
	bool is_bulk = !is_waiting(send) && send->message.data.size > RUN_AHEAD_SMALL;

	if (!list_empty(&send->outgoing.link))
		return;
	send->outgoing.patience = is_bulk ? PATIENCE : 0;
	peer_enqueue(send->peer, &send->outgoing);
}

/* The list node of the first send that later ones may not overtake, or the head of the list. */
static const struct list *first_in_line(const struct mailbox *mailbox)
{
	const struct list *at = mailbox->sends.next;

	while (at != &mailbox->sends && send_at(at)->steps_aside)
		at = at->next;
	return at;
}

/* The send that may be offered: the first, or the second while the first sends its data. Offering
 * the second early hides the round trip of its rendezvous. */
static struct transfer *next_to_offer(const struct mailbox *mailbox)
{
	const struct list *head = &mailbox->sends, *at = first_in_line(mailbox);

	if (at != head && send_at(at)->state == SEND_STREAM)
		at = at->next;
	return at != head && is_waiting(send_at(at)) ? send_at(at) : NULL;
}

/* Queues the offer and the data that may be sent next from a tagged mailbox. */
static void promote(const struct mailbox *mailbox)
{
	struct transfer *offered = next_to_offer(mailbox);
	const struct list *first = first_in_line(mailbox);

	if (offered && offered->state == SEND_BEHIND) {
		offered->state = SEND_OFFER;
		enqueue(offered);
	}
	if (first != &mailbox->sends && !is_waiting(send_at(first)))
		enqueue(send_at(first));
}

static ssize_t post_next(struct peer *peer, struct outgoing *outgoing);
static void retract(struct transfer *send);

/* Creates a transfer for a message that cannot be sent at once. A collective's send needs a mailbox
 * only for a rendezvous. If memory has run out, fails the call and returns NULL. */
static struct transfer *hold(const struct message *message, struct peer *peer, uint32_t step,
			     enum transfer_state state)
{
	struct transfer *send = transfer_new(message, peer, state);
	bool tagged = message_tagged(message);

	if (!send ||
	    ((tagged || is_waiting(send)) &&
	     !transfer_post(send, message_mailbox(message, peer), offsetof(struct mailbox, sends))))
		return NULL;
	send->outgoing.post_next = post_next;
	send->retract = retract;
	send->message.step = step;
	peer->waiting += is_waiting(send);
	peer->tagged_sends += tagged;
	if (tagged)
		promote(send->mailbox);
	else
		enqueue(send);
	return send;
}

static void leave_mailbox(struct transfer *send)
{
	if (!send->mailbox)
		return;
	send->peer->waiting -= is_waiting(send);
	if (message_tagged(&send->message)) {
		send->peer->tagged_sends--;
		list_remove(&send->in_mailbox);
		promote(send->mailbox);
	}
	transfer_unpost(send);
}

static inline bool has_credit(const struct peer *peer, size_t bytes, bool tagged)
{
	/* Eager data far ahead of a collective's receiver would only cost an extra copy there. */
	if (bytes > RUN_AHEAD_SMALL && !tagged &&
	    peer->net->allowance - peer->credit >
		    MAX(RUN_AHEAD_BYTES, RUN_AHEAD_ROUND_TRIPS * peer->net->bandwidth_delay))
		return false;
	return eager_sized(peer->net, bytes, tagged) && eager_cost(bytes) <= peer->credit;
}

static inline bool can_keep(const struct peer *peer, struct span data)
{
	const struct link_class *class = peer->link ? peer->link->class : NULL;

	return class && class->zero_copy_bytes && data.size >= class->zero_copy_bytes &&
	       class->can_keep(peer->link, data);
}

static inline bool can_borrow(const struct peer *peer, struct span data)
{
	size_t least = peer->link->class->borrow_bytes;

	return least && data.size >= least && !data.layout;
}

static inline ssize_t emit_eager(struct peer *peer, const struct message *message, uint32_t step,
				 struct post *post)
{
	struct frame frame = message_frame(message, FRAME_EAGER);

	frame.step = step;
	frame.total = (uint32_t)message->data.size;
	return peer_post(peer, &frame, post);
}

/* Returns the transfer, or NULL if the send has finished or failed. */
static inline struct transfer *send_eagerly(struct peer *peer, const struct message *message,
					    uint32_t step, bool may_start)
{
	/* The link to this rank itself delivers inside `post`, so only the queue may use it. A
	 * payload that the link may keep needs a transfer too. */
	bool direct = may_start && peer->state == PEER_OPEN && list_empty(&peer->queue) &&
		      peer->rank != peer->net->rank && !can_borrow(peer, message->data);
	struct transfer *send = NULL;
	struct post post = {.flags = message->call->post_flags,
			    .content = peer->net->contents,
			    .waiter = message->waiter};

	span_assign(&post.payload, message->data);

	ssize_t sent = direct ? emit_eager(peer, message, step, &post) : LINK_FULL;
	if (sent == (ssize_t)message->data.size) {
		delivery_note(message->call, peer);
	} else if ((send = hold(message, peer, step,
				sent == LINK_FULL ? SEND_EAGER : SEND_STREAM))) {
		send->moved = (size_t)MAX(sent, 0);
	} else if (sent != LINK_FULL && message_tagged(message)) {
		struct frame frame = message_frame(message, FRAME_RECALL);

		frame.step = step;
		peer_notify(peer, &frame, NULL);
	}
	if (send || sent != LINK_FULL)
		peer->credit -= eager_cost(message->data.size);
	return send;
}

/* The last unfinished send with the message's peer and tag, or NULL. */
static inline const struct transfer *predecessor(const struct message *message,
						 const struct peer *peer)
{
	const struct mailbox *mailbox = peer->tagged_sends && message_tagged(message)
						? message_mailbox(message, peer)
						: NULL;

	return mailbox && !list_empty(&mailbox->sends) ? send_at(mailbox->sends.prev) : NULL;
}

static inline struct transfer *post(const struct message *message, bool paced)
{
	struct peer *peer = call_failed(message->call) ? NULL : message_peer(message);

	if (!peer)
		return NULL;
	if (peer->state == PEER_ENDED || peer->lost) {
		struct error_info error_info = peer_error_info(peer);

		call_fail(message->call, &error_info);
		return NULL;
	}

	const struct transfer *before = predecessor(message, peer);
	bool tagged = message_tagged(message);
	uint32_t step = tagged ? ++peer->last_message : message->step;
	peer->net->contents += !message->repeats;
	if (!(before && is_waiting(before)) && !can_keep(peer, message->data) &&
	    has_credit(peer, message->data.size, tagged))
		return send_eagerly(peer, message, step, !paced && !before);
	return hold(message, peer, step, tagged ? SEND_BEHIND : SEND_OFFER);
}

HOT void transfer_send(const struct message *message)
{
	post(message, false);
}

bool send_at_once(struct peer *peer, struct frame *frame, const void *data, unsigned flags,
		  bool repeats)
{
	size_t bytes = frame->total;

	if (UNLIKELY(!peer || !peer->link || bytes >= peer->link->class->immediate_bytes ||
		     peer->lost || !list_empty(&peer->queue) ||
		     (frame->tagged && peer->tagged_sends) ||
		     !has_credit(peer, bytes, frame->tagged)))
		return false;
	if (frame->tagged)
		frame->step = ++peer->last_message;
	peer->net->contents += !repeats;

	struct post post = {span_of(data, bytes), flags, peer->net->contents, NULL, 0};
	bool sent = peer_post(peer, frame, &post) != LINK_FULL;
	if (sent)
		peer->credit -= eager_cost(bytes);
	return sent;
}

void transfer_send_paced(const struct message *message, struct pace *pace)
{
	struct transfer *send = post(message, true);

	if (send)
		pace_attach(pace, send);
}

void send_resume(struct transfer *send)
{
	if (list_empty(&send->outgoing.link)) /* an earlier send with its tag has to finish first */
		return;
	list_remove(&send->outgoing.link);
	enqueue(send);
}

/* The unsent bytes of a send, up to the limits of the sender's and the receiver's paces. */
static struct span ready_bytes(const struct transfer *send)
{
	size_t end = send->message.data.size;

	if (send->granted)
		end = MIN(end, (size_t)send->granted * PACE_UNIT);
	if (send->pace)
		end = MIN(end, send->pace->limit);
	return span_slice(send->message.data, send->moved, MAX(end, send->moved) - send->moved);
}

static ssize_t offer(struct transfer *send)
{
	struct frame frame = message_frame(&send->message, FRAME_OFFER);

	frame.signature.negotiation |= send->pace && send->pace->bypass;

	ssize_t sent = peer_post_header(send->peer, frame);
	if (sent != LINK_FULL) {
		list_remove(&send->outgoing.link);
		send->state = SEND_OFFERED;
		send->mark = ++send->peer->offers_made;
	}
	return sent;
}

/* Posts one frame of the send at the head of the peer's queue. */
static ssize_t post_next(struct peer *peer, struct outgoing *outgoing)
{
	struct transfer *send = (struct transfer *)outgoing;
	const struct message *message = &send->message;
	ssize_t sent;

	if (send->state == SEND_OFFER)
		return offer(send);

	bool keeps = send->zero_copy || (!send->pace && can_borrow(peer, message->data));
	struct post post = {.payload = ready_bytes(send),
			    .flags = keeps ? POST_KEEP : 0,
			    .waiter = send->pace || call_failed(message->call) ? NULL
									       : message->waiter};
	if (send->state == SEND_EAGER) {
		sent = emit_eager(peer, message, message->step, &post);
	} else if (!post.payload.size && message->data.size) {
		list_remove(&send->outgoing.link);
		list_append(&peer->paused, &send->outgoing.link);
		send->steps_aside |= !send->moved;
		promote(send->mailbox);
		return 0;
	} else {
		struct frame frame = message_frame(message, FRAME_DATA);

		sent = peer_post(peer, &frame, &post);
	}
	if (sent == LINK_FULL)
		return sent;

	send->moved += (size_t)sent;
	send->ticket = MAX(send->ticket, post.ticket);
	send->state = SEND_STREAM;
	if (send->pace)
		pace_report(send);
	list_remove(&send->outgoing.link);
	if (send->moved < message->data.size) {
		list_append(&peer->queue, &send->outgoing.link);
		return sent;
	}
	leave_mailbox(send);
	if (send->ticket) {
		send->state = SEND_KEPT;
		list_append(&peer->kept, &send->outgoing.link);
	} else {
		delivery_note(message->call, peer);
		transfer_finish(send);
	}
	return sent;
}

bool send_on_completed(struct peer *peer, uint64_t ticket)
{
	bool any = false;

	LIST_EACH(at, &peer->kept) {
		struct transfer *send = OWNER(at, struct transfer, outgoing.link);

		if (send->ticket > ticket)
			break;
		delivery_note(send->message.call, peer);
		transfer_finish(send);
		any = true;
	}
	return any;
}

static void retract(struct transfer *send)
{
	struct peer *peer = send->peer;
	struct frame frame = message_frame(&send->message, FRAME_RECALL);

	if (send->state == SEND_EAGER)
		peer->credit += eager_cost(send->message.data.size);
	else if (frame.tagged && (send->state >= SEND_STREAM || send->mark))
		peer_notify(peer, &frame, NULL); /* a collective sends its error info instead */
	if (send->ticket && peer->link)
		peer->link->class->cancel(peer->link, &frame);
	leave_mailbox(send);
}

struct transfer *send_find(const struct peer *peer, const struct frame *frame)
{
	return find_send(mailbox_of(peer, frame), peer, frame->step);
}

void send_complete(struct transfer *send)
{
	leave_mailbox(send);
	transfer_finish(send);
}

bool send_on_ready(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_of(peer, frame);

	(void)payload;
	if (frame->context & 1)
		return false;
	if (!frame->tagged && mismatch_check(peer, frame, mailbox) != CALL_PENDING)
		return true;

	struct transfer *send = find_send(mailbox, peer, frame->step);
	if (send && send->pace && send->pace->bypass) {
		send->pace->bypass = frame->signature.negotiation
					     ? MAX(send->pace->bypass, BYPASS_MATCHED)
					     : BYPASS_NONE;
		pace_report(send);
	}
	if (send && send->state == SEND_STREAM && send->granted) { /* the limit has risen */
		send->granted = frame->total;
		send_resume(send);
	}
	if (!send || (send->state != SEND_OFFER && send->state != SEND_OFFERED))
		return true;
	peer->waiting--;
	send->state = SEND_STREAM;
	send->granted = frame->tagged ? frame->total : 0;
	send->zero_copy = can_keep(peer, send->message.data);
	if (frame->tagged) {
		list_remove(&send->outgoing.link); /* a repeated offer may be queued */
		promote(mailbox);
	} else {
		transfer_unpost(send);
		enqueue(send);
	}
	return true;
}

struct ask {
	struct peer *peer;
	uint64_t offers_seen;
};

/* Repeats an offer only if the peer had seen it before asking. A newer one is still on its way. */
static void offer_again(struct table_entry *entry, void *arg)
{
	const struct ask *ask = arg;
	const struct mailbox *mailbox = (struct mailbox *)entry;
	struct transfer *send =
		mailbox && mailbox->peer == ask->peer ? next_to_offer(mailbox) : NULL;

	if (send && send->state == SEND_OFFERED && send->mark <= ask->offers_seen) {
		send->state = SEND_OFFER;
		enqueue(send);
	}
}

bool send_on_ask(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct ask ask = {peer, frame->signature.count};

	(void)payload;
	if (frame->total)
		table_visit(&peer->net->mailboxes, offer_again, &ask);
	else
		offer_again((struct table_entry *)mailbox_of(peer, frame), &ask);
	return frame->tagged;
}

bool send_on_refuse(struct peer *peer, const struct frame *frame, const void *payload)
{
	enum cause cause = frame->total;

	(void)payload;
	if (!frame->tagged ||
	    (cause != CAUSE_ABORTED && cause != CAUSE_TOO_LARGE && cause != CAUSE_WRONG_TYPE))
		return false;

	struct transfer *send = find_send(mailbox_of(peer, frame), peer, frame->step);
	LIST_EACH(at, &peer->kept) {
		struct transfer *kept = OWNER(at, struct transfer, outgoing.link);

		if (message_tagged(&kept->message) && kept->message.step == frame->step)
			send = kept;
	}
	if (send)
		transfer_fail(send,
			      &(struct error_info){
				      .cause = cause,
				      .rank = peer->rank,
				      .sides = {{peer->net->rank, 0, send->message.signature, ""},
						{peer->rank, 0, frame->signature, ""}}});
	return true;
}
