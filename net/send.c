/* Sending. A small message goes at once if the peer's credit covers it. Any other waits here, and
 * costs the peer nothing: its offer is forgotten unless a receive matches, and a receive that is
 * posted later asks. Of the messages with one tag only the oldest is on offer, which keeps their
 * order, and they hold up nothing else. */
#include "net/send.h"

#include "net/news.h"
#include "runtime/tuning.h"

/* The oldest send to `peer` that waits in the mailbox, or a collective's one at `step`. */
static struct transfer *find_waiting(const struct mailbox *mailbox, const struct peer *peer,
				     bool tagged, uint32_t step)
{
	if (!mailbox)
		return NULL;
	LIST_EACH(at, &mailbox->waiting) {
		struct transfer *send = OWNER(at, struct transfer, in_mailbox);

		if (send->peer == peer && (tagged || send->message.step == step))
			return send;
	}
	return NULL;
}

static void enqueue(struct transfer *send, enum transfer_state state)
{
	send->state = state;
	if (list_empty(&send->outgoing.link))
		peer_enqueue(send->peer, &send->outgoing);
}

/* Takes it out of the mailbox, and offers the next message with its tag. */
static void stop_waiting(struct transfer *send)
{
	bool was_first = message_tagged(&send->message) && send->state != SEND_BEHIND;

	send->peer->waiting--;
	transfer_unpost(send);

	struct transfer *next =
		was_first ? find_waiting(message_mailbox(&send->message), send->peer, true, 0)
			  : NULL;
	if (next)
		enqueue(next, SEND_OFFER);
}

static inline bool has_credit(const struct peer *peer, size_t bytes, bool tagged)
{
	/* A collective that runs far ahead of its receiver would only be copied once more. */
	if (bytes > RUN_AHEAD_SMALL && !tagged &&
	    peer->net->allowance - peer->credit > RUN_AHEAD_BYTES)
		return false;
	return eager_sized(peer->net, bytes, tagged) && eager_cost(bytes) <= peer->credit;
}

static inline bool can_lend(const struct peer *peer, struct span data)
{
	return data.size >= LEND_BYTES && peer->link && peer->link->class->can_lend &&
	       peer->link->class->can_lend(peer->link, data);
}

static inline ssize_t emit_eager(struct peer *peer, const struct message *message, uint32_t step,
				 struct span ready)
{
	struct frame frame = message_frame(message, FRAME_EAGER);

	frame.step = step;
	frame.total = (uint32_t)message->data.size;
	return peer_emit(peer, &frame, ready, NULL);
}

static inline void send_eagerly(struct peer *peer, const struct message *message, uint32_t step,
				bool paced)
{
	/* The link to oneself delivers inside its send, so it is only ever used from the queue. */
	bool direct = !paced && peer->state == PEER_OPEN && list_empty(&peer->queue) &&
		      peer->rank != peer->net->rank;
	struct transfer *send = NULL;

	peer->net->content = peer->net->contents;

	ssize_t sent = direct ? emit_eager(peer, message, step, message->data) : LINK_FULL;
	peer->net->content = 0;

	if (sent != (ssize_t)message->data.size) {
		send = transfer_new(message, peer, SEND_EAGER);
		if (send) {
			send->message.step = step;
			send->moved = (size_t)MAX(sent, 0);
			enqueue(send, sent == LINK_FULL ? SEND_EAGER : SEND_STREAM);
		} else if (sent != LINK_FULL && message_tagged(message)) {
			struct frame frame = message_frame(message, FRAME_RECALL);

			frame.step = step;
			peer_notify(peer, &frame, NULL);
		}
	}
	if (send || sent != LINK_FULL)
		peer->credit -= eager_cost(message->data.size);
}

static inline void post(const struct message *message, bool paced)
{
	struct peer *peer = call_failed(message->call) ? NULL : message_peer(message);

	if (!peer)
		return;
	if (peer->state == PEER_ENDED || peer->lost) {
		struct verdict verdict = peer_verdict(peer);

		call_fail(message->call, &verdict);
		return;
	}

	bool tagged = message_tagged(message), lends = can_lend(peer, message->data);
	bool behind =
		tagged && peer->waiting && find_waiting(message_mailbox(message), peer, true, 0);
	uint32_t step = tagged ? ++peer->last_message : message->step;
	peer->sent_data = true;
	peer->net->contents += !message->repeats;
	if (!behind && !lends && has_credit(peer, message->data.size, tagged)) {
		send_eagerly(peer, message, step, paced);
		return;
	}

	struct transfer *send = transfer_new(message, peer, SEND_BEHIND);
	if (!send ||
	    !transfer_post(send, message_mailbox(message), offsetof(struct mailbox, waiting)))
		return;
	send->message.step = step;
	peer->waiting++;
	if (!behind)
		enqueue(send, SEND_OFFER);
}

HOT void transfer_send(const struct message *message)
{
	post(message, false);
}

bool send_at_once(struct peer *peer, struct frame *frame, const void *data, bool repeats)
{
	size_t bytes = frame->total;

	if (UNLIKELY(!peer || !peer->link || !peer->link->class->peek || peer->lost ||
		     !list_empty(&peer->queue) || (frame->tagged && peer->waiting) ||
		     !has_credit(peer, bytes, frame->tagged)))
		return false;
	if (frame->tagged)
		frame->step = ++peer->last_message;
	peer->net->content = peer->net->contents += !repeats;

	bool sent = peer_emit(peer, frame, span_of(data, bytes), NULL) != LINK_FULL;
	peer->net->content = 0;
	if (sent) {
		peer->sent_data = true;
		peer->credit -= eager_cost(bytes);
	}
	return sent;
}

void transfer_send_paced(const struct message *message, struct pace *pace)
{
	post(message, true);
	pace_attach(pace, message->call);
}

void send_resume(struct transfer *send)
{
	list_remove(&send->outgoing.link);
	peer_enqueue(send->peer, &send->outgoing);
}

/* What is left of it, as far as the paces of both ends allow. */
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
	ssize_t sent = peer_emit(send->peer, &frame, span_of(NULL, 0), NULL);

	if (sent != LINK_FULL) {
		list_remove(&send->outgoing.link);
		send->state = SEND_OFFERED;
		send->mark = ++send->peer->offers_made;
	}
	return sent;
}

ssize_t send_turn(struct transfer *send)
{
	const struct message *message = &send->message;
	struct peer *peer = send->peer;
	ssize_t sent;

	if (send->state == SEND_OFFER)
		return offer(send);

	struct span ready = ready_bytes(send);
	if (send->state == SEND_EAGER) {
		sent = emit_eager(peer, message, message->step, ready);
	} else if (!ready.size && message->data.size) {
		list_remove(&send->outgoing.link);
		list_append(&peer->paused, &send->outgoing.link);
		return 0;
	} else {
		struct frame frame = message_frame(message, FRAME_DATA);

		sent = peer_emit(peer, &frame, ready, send->lends ? &send->mark : NULL);
	}
	if (sent == LINK_FULL)
		return sent;

	send->moved += (size_t)sent;
	send->state = SEND_STREAM;
	if (send->pace)
		pace_report(send);
	list_remove(&send->outgoing.link);
	if (send->moved < message->data.size) {
		list_append(&peer->queue, &send->outgoing.link);
	} else if (send->lends) {
		send->state = SEND_LENT;
		list_append(&peer->lent, &send->outgoing.link);
	} else {
		transfer_finish(send);
	}
	return sent;
}

bool peer_returned(struct peer *peer, uint64_t ticket)
{
	bool any = false;

	LIST_EACH(at, &peer->lent) {
		struct transfer *send = OWNER(at, struct transfer, outgoing.link);

		if (send->mark > ticket)
			break;
		transfer_finish(send);
		any = true;
	}
	return any;
}

void send_retract(struct transfer *send)
{
	struct peer *peer = send->peer;
	struct frame frame = message_frame(&send->message, FRAME_RECALL);

	if (send->state == SEND_EAGER)
		peer->credit += eager_cost(send->message.data.size);
	else if (frame.tagged && send->state >= SEND_OFFERED)
		peer_notify(peer, &frame, NULL); /* a collective's verdict does this job */
	if (send->lends && peer->link)
		peer->link->class->withdraw(peer->link, &frame);
	if (send->mailbox)
		stop_waiting(send);
}

/* The tagged send that is under way with the frame's number, or NULL. */
static struct transfer *find_moving(const struct peer *peer, const struct frame *frame)
{
	const struct list *lists[] = {&peer->paused, &peer->queue, &peer->lent};

	for (size_t i = 0; i < LENGTH(lists); i++)
		LIST_EACH(at, lists[i]) {
			struct transfer *send = OWNER(at, struct transfer, outgoing.link);

			if (!send->outgoing.notice && message_tagged(&send->message) &&
			    send->message.step == frame->step)
				return send;
		}
	return NULL;
}

/* A paced receiver has room for more. */
static void on_grant(struct peer *peer, const struct frame *frame)
{
	struct transfer *send = find_moving(peer, frame);

	if (send && send->state == SEND_STREAM && send->granted) {
		send->granted = frame->total;
		send_resume(send);
	}
}

bool send_on_ready(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_of(peer->net, frame);

	(void)payload;
	if (!frame->tagged && news_check(peer, frame, mailbox) != CALL_PENDING)
		return true;

	struct transfer *send = find_waiting(mailbox, peer, frame->tagged, frame->step);
	if (!send || send->message.step != frame->step) {
		if (frame->tagged)
			on_grant(peer, frame);
		return true;
	}
	stop_waiting(send);
	send->granted = frame->total;
	send->lends = can_lend(peer, send->message.data);
	enqueue(send, SEND_STREAM);
	return true;
}

struct question {
	struct peer *peer;
	uint64_t offers_seen;
};

/* An offer that the peer had not seen when it asked will find the receive by itself. */
static void offer_again(struct table_entry *mailbox, void *arg)
{
	const struct question *question = arg;
	struct transfer *send = find_waiting((struct mailbox *)mailbox, question->peer, true, 0);

	if (send && message_tagged(&send->message) && send->state == SEND_OFFERED &&
	    send->mark <= question->offers_seen)
		enqueue(send, SEND_OFFER);
}

bool send_on_ask(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct question question = {peer, frame->signature.count};

	(void)payload;
	if (frame->total)
		table_visit(&peer->net->mailboxes, offer_again, &question);
	else
		offer_again((struct table_entry *)mailbox_of(peer->net, frame), &question);
	return frame->tagged;
}

bool send_on_refuse(struct peer *peer, const struct frame *frame, const void *payload)
{
	enum cause cause = frame->total;

	(void)payload;
	if (!frame->tagged ||
	    (cause != CAUSE_ABORTED && cause != CAUSE_TOO_LARGE && cause != CAUSE_WRONG_TYPE))
		return false;

	struct transfer *send = find_waiting(mailbox_of(peer->net, frame), peer, true, 0);
	if (!send || send->message.step != frame->step)
		send = find_moving(peer, frame);
	if (send)
		transfer_fail(send,
			      &(struct verdict){
				      .cause = cause,
				      .rank = peer->rank,
				      .sides = {{peer->net->rank, 0, send->message.signature, ""},
						{peer->rank, 0, frame->signature, ""}}});
	return true;
}
