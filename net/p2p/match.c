/* Tag matching. Each sender has a mailbox for each tag, so no search scans another sender's
 * messages. Each tag also has an any-source mailbox, with those receives and all its arrivals.
 *
 * Three invariants keep messages in order, even when one is given back:
 *  - A sender finishes one message before it starts the next with the same tag, unless the first
 *    waits for a device.
 *  - While a mailbox has arrivals, no later message is matched.
 *  - A mailbox's first arrival is never ready while a receive that could take it is posted. */
#include "net/p2p/match.h"

#include "net/p2p/arrival.h"
#include "net/p2p/ask.h"

#include <errno.h>

/* Identifies the messages from one peer with one tag in one context. */
struct envelope {
	struct peer *peer;
	uint64_t context, tag;
};

static struct envelope envelope_of(struct peer *peer, const struct frame *frame)
{
	return (struct envelope){peer, frame->context, frame->key};
}

static struct envelope envelope_for(struct peer *peer, const struct message *message)
{
	return (struct envelope){peer, context_id(message->call->context), message->key};
}

static struct mailbox *own_mailbox(struct envelope envelope)
{
	return mailbox_find_tagged(envelope.peer->net, envelope.context, envelope.tag,
				   envelope.peer);
}

static struct mailbox *any_mailbox(struct envelope envelope)
{
	return mailbox_find_tagged(envelope.peer->net, envelope.context, envelope.tag, NULL);
}

static void tidy(struct envelope envelope)
{
	struct mailbox *own = own_mailbox(envelope), *any = any_mailbox(envelope);

	if (own)
		mailbox_tidy(envelope.peer->net, own);
	if (any)
		mailbox_tidy(envelope.peer->net, any);
}

static struct transfer *receive_at(const struct list *link)
{
	return OWNER(link, struct transfer, in_mailbox);
}

static struct arrival *first_arrival(const struct mailbox *own)
{
	return own && !list_empty(&own->arrivals) ? OWNER(own->arrivals.next, struct arrival, link)
						  : NULL;
}

/* A message that was given back can be matched only once it is complete. Otherwise a receiver that
 * polls with short timeouts would copy the partial message back and forth. */
static bool is_ready(const struct arrival *arrival)
{
	return arrival && (!arrival->given_back || arrival_is_whole(arrival));
}

static struct transfer *first_posted(const struct mailbox *mailbox)
{
	if (!mailbox)
		return NULL;
	LIST_EACH(at, &mailbox->receives) {
		struct transfer *receive = receive_at(at);

		if (receive->state == RECEIVE_POSTED && !call_failed(receive->message.call))
			return receive;
	}
	return NULL;
}

/* The receive that gets the envelope's next message, or NULL. */
static struct transfer *oldest_posted(struct envelope envelope, const struct mailbox *own)
{
	struct transfer *named = first_posted(own), *any = first_posted(any_mailbox(envelope));

	return !named || (any && any->mark < named->mark) ? any : named;
}

static void refuse(struct peer *peer, const struct message *message, uint32_t step,
		   enum cause cause)
{
	struct frame frame = message_frame(message, FRAME_REFUSE);

	frame.step = step;
	frame.total = cause;
	peer_notify(peer, &frame, NULL);
}

COLD static void reject(struct transfer *receive, struct peer *peer, uint32_t step,
			const struct signature *theirs)
{
	const struct message *message = &receive->message;
	bool same_type = theirs->type == message->signature.type;
	struct error_info error_info = {.cause = same_type ? CAUSE_TOO_LARGE : CAUSE_WRONG_TYPE,
					.rank = peer->net->rank,
					.sides = {{peer->rank, 0, *theirs, ""},
						  {peer->net->rank, 0, message->signature, ""}}};

	refuse(peer, message, step, error_info.cause);
	transfer_fail(receive, &error_info);
}

/* Gives a receive a buffer for its message. A receive that is matched again has one to replace. */
NOINLINE static bool allocate(struct transfer *receive, struct peer *peer, uint32_t step,
			      size_t bytes)
{
	struct message *message = &receive->message;
	void **storage = message->storage;

	memory_free(*storage);
	if ((message->data.data = *storage = memory_alloc(MAX(bytes, 1))))
		return true;
	refuse(peer, message, step, CAUSE_ABORTED);
	call_fail_here(message->call, CAUSE_SYSTEM, ENOMEM);
	transfer_cancel(receive);
	return false;
}

/* Binds a posted receive to a message. If type or size differ, fails it and returns false. */
static bool bind_to(struct transfer *receive, struct peer *peer, uint32_t step,
		    const struct signature *theirs)
{
	struct message *message = &receive->message;
	struct call *call = message->call;

	if (theirs->type != message->signature.type || theirs->count > message->signature.count) {
		reject(receive, peer, step, theirs);
		return false;
	}
	receive->peer = peer;
	message->step = step;
	message->data.size = theirs->count * tutti_type_size(theirs->type);
	if (UNLIKELY(message->allocates) && !allocate(receive, peer, step, message->data.size))
		return false;
	call->count = theirs->count;
	call->source =
		message->rank >= 0 ? message->rank : context_rank_of(call->context, peer->rank);
	return true;
}

/* Moves a receive that needs no more frames to call->received, where losing its peer is
 * harmless. */
static void set_aside(struct transfer *receive)
{
	transfer_unpost(receive);
	receive->state = RECEIVE_COMPLETE;
	list_remove(&receive->in_call);
	list_append(&receive->message.call->received, &receive->in_call);
}

void match_resume(struct transfer *receive)
{
	const struct arrival *arrival = receive->arrival;
	size_t from = receive->moved;

	receive->moved = receive->pace ? MIN(receive->pace->limit, arrival->total) : arrival->total;
	message_take(&receive->message, from, span_of(arrival->data + from, receive->moved - from));
	if (receive->pace)
		pace_report(receive);
	if (receive->moved == arrival->total)
		transfer_count_down(receive);
}

/* Whether `other` must stay ahead of `receive` in their mailbox. Matched receives come first, in
 * the order of their messages, and then the others in the order of posting. */
static bool precedes(const struct transfer *other, const struct transfer *receive)
{
	return other->state == RECEIVE_MATCHED ||
	       (receive->state == RECEIVE_POSTED && other->mark < receive->mark);
}

/* Moves a receive whose state has changed to its place in the mailbox of its peer. If memory has
 * run out, fails the receive and returns false. */
static bool reorder(struct transfer *receive)
{
	struct mailbox *mailbox = message_mailbox(&receive->message, receive->peer);

	if (!mailbox || mailbox != receive->mailbox) {
		transfer_unpost(receive);
		if (!transfer_post(receive, mailbox, offsetof(struct mailbox, receives)))
			return false;
	}
	list_remove(&receive->in_mailbox);

	struct list *head = &receive->mailbox->receives, *at = head->next;
	while (at != head && precedes(receive_at(at), receive))
		at = at->next;
	list_append(at, &receive->in_mailbox);
	return true;
}

/* Puts a bound receive where the remaining frames of its message will find it. Without memory for
 * that the message would be lost, so this rank drops out of the job. */
static bool await_data(struct transfer *receive)
{
	struct net *net = receive->peer->net;

	receive->state = RECEIVE_MATCHED;
	if (reorder(receive))
		return true;
	net_fail(net, ENOMEM);
	return false;
}

/* Hands an arrival to a receive, which takes any further bytes from the link. */
static void adopt(struct transfer *receive, struct arrival *arrival)
{
	struct envelope envelope = envelope_for(arrival->peer, &receive->message);

	if (!bind_to(receive, arrival->peer, arrival->step, &arrival->signature)) {
		arrival_free(arrival);
	} else if (arrival_is_whole(arrival)) {
		set_aside(receive);
		list_remove(&arrival->link);
		list_remove(&arrival->in_tag);
		receive->arrival = arrival;
		match_resume(receive);
	} else {
		message_take(&receive->message, 0, span_of(arrival->data, arrival->filled));
		receive->moved = arrival->filled;
		arrival_free(arrival);
		await_data(receive);
	}
	tidy(envelope);
}

static void fail_recalled(struct transfer *receive)
{
	transfer_fail(receive,
		      &(struct error_info){.cause = CAUSE_ABORTED, .rank = receive->peer->rank});
}

/* Restores the third invariant. Offers are dropped while there are arrivals, so this asks again. */
static void rematch(struct envelope envelope)
{
	struct transfer *receive;

	for (struct mailbox *own;
	     (receive = oldest_posted(envelope, own = own_mailbox(envelope)));) {
		struct arrival *arrival = first_arrival(own);

		if (is_ready(arrival)) {
			adopt(receive, arrival);
		} else if (!arrival && receive->peer && receive->message.rank < 0) {
			fail_recalled(receive); /* see unmatch_successors */
		} else {
			if (!arrival)
				ask_for(receive);
			break;
		}
	}
}

static struct arrival *first_ready(const struct transfer *receive, const struct mailbox *mailbox)
{
	if (!mailbox || receive->peer) {
		struct arrival *first = first_arrival(mailbox);

		return is_ready(first) ? first : NULL;
	}
	LIST_EACH(at, &mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, in_tag);
		struct envelope envelope = envelope_for(arrival->peer, &receive->message);

		if (is_ready(arrival) && arrival == first_arrival(own_mailbox(envelope)))
			return arrival;
	}
	return NULL;
}

void match_post(struct transfer *receive)
{
	struct peer *peer = receive->peer;
	struct mailbox *mailbox = message_mailbox(&receive->message, peer);
	struct arrival *arrival = first_ready(receive, mailbox);

	receive->mark = ++message_net(&receive->message)->receives_posted;
	if (arrival) {
		adopt(receive, arrival);
	} else if (peer && peer->state == PEER_ENDED && !first_arrival(mailbox)) {
		struct error_info error_info = peer_error_info(peer);

		transfer_fail(receive, &error_info);
	} else if (transfer_post(receive, mailbox, offsetof(struct mailbox, receives))) {
		ask_for(receive);
	}
}

/* Adds an arrival to the sender's mailbox and to the any-source mailbox. An arrival that was given
 * back goes before those that were never matched. */
static bool file(struct envelope envelope, struct arrival *arrival)
{
	struct net *net = envelope.peer->net;
	struct mailbox *own =
		mailbox_open_tagged(net, envelope.context, envelope.tag, envelope.peer);
	struct mailbox *any = mailbox_open_tagged(net, envelope.context, envelope.tag, NULL);

	if (!own || !any) {
		arrival_free(arrival);
		tidy(envelope);
		net_fail(net, ENOMEM);
		return false;
	}

	struct list *at = arrival->given_back ? own->arrivals.next : &own->arrivals;
	for (; at != &own->arrivals; at = at->next) {
		const struct arrival *other = OWNER(at, struct arrival, link);

		if (!other->given_back || (int32_t)(other->step - arrival->step) > 0)
			break;
	}
	list_append(at, &arrival->link);
	list_append(arrival->given_back ? any->arrivals.next : &any->arrivals, &arrival->in_tag);
	return true;
}

static void drop(struct envelope envelope, struct arrival *arrival)
{
	arrival_free(arrival);
	tidy(envelope);
	rematch(envelope);
}

/* Copies the bytes that a receive has so far into a new arrival, which then receives the rest. */
static struct arrival *copy_out(struct transfer *receive)
{
	const struct message *message = &receive->message;
	struct signature sent = {.count = message->data.size /
					  tutti_type_size(message->signature.type),
				 .kind = TUTTI_KIND_SEND,
				 .type = message->signature.type};
	struct arrival *arrival =
		arrival_new(receive->peer, &sent, message->step, message->data.size);
	struct pace *pace = receive->pace;
	size_t from = pace ? MIN(pace->consumed, receive->moved) : 0;

	if (!arrival)
		return NULL;
	span_copy(span_of(arrival->data + from, receive->moved - from),
		  span_slice(message->data, from, receive->moved - from));
	arrival->filled = receive->moved;
	if (from) {
		arrival->restorer = &pace->given_back;
		pace->given_back = arrival;
	}
	if (pace && (pace->limit < message->data.size || transfer_bypasses(receive))) {
		struct frame unlimited = message_frame(message, FRAME_READY);

		peer_notify(receive->peer, &unlimited, NULL);
		pace->bypass = BYPASS_NONE;
	}
	return arrival;
}

static void give_back(struct transfer *receive)
{
	struct arrival *arrival = receive->arrival ? receive->arrival : copy_out(receive);

	receive->arrival = NULL;
	if (!arrival)
		return;
	arrival->given_back = true;
	file(envelope_for(receive->peer, &receive->message), arrival);
}

/* Receives that matched after `receive` have no bytes yet. Each gives its message back and is
 * posted again, because it must now get an earlier message. An any-source receive stays bound to
 * this sender, because later receives may already have got other senders' messages. */
static void unmatch_successors(struct transfer *receive)
{
	const struct list *head = &receive->mailbox->receives;

	while (receive->in_mailbox.next != head) {
		struct transfer *next = receive_at(receive->in_mailbox.next);
		struct message *message = &next->message;

		if (next->state != RECEIVE_MATCHED || next->moved)
			break;
		give_back(next);
		if (next->pace) /* its owner may have to stop a bypass */
			pace_report(next);
		next->state = RECEIVE_POSTED;
		message->data.size =
			message->signature.count * tutti_type_size(message->signature.type);
		list_remove(&next->in_mailbox);
		list_append(&receive->mailbox->receives, &next->in_mailbox);
		reorder(next);
	}
}

/* Completes a receive. If its call has failed but is not closed yet, the message is given back now,
 * before the next message can complete a later receive. */
static void finish(struct transfer *receive)
{
	struct envelope envelope = envelope_for(receive->peer, &receive->message);

	if (!call_failed(receive->message.call)) {
		set_aside(receive);
		transfer_count_down(receive);
		return;
	}
	unmatch_successors(receive);
	give_back(receive);
	transfer_cancel(receive);
	rematch(envelope);
}

void match_complete(struct transfer *receive)
{
	receive->moved = receive->message.data.size;
	pace_report(receive);
	finish(receive);
}

NOINLINE static bool keep(struct envelope envelope, const struct frame *frame, const void *payload)
{
	struct arrival *arrival =
		arrival_new(envelope.peer, &frame->signature, frame->step, frame->total);

	if (!arrival)
		return true;
	arrival->on_credit = true;
	return !file(envelope, arrival) || arrival_fill(arrival, frame, payload);
}

bool match_on_eager(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct envelope envelope = envelope_of(peer, frame);
	struct mailbox *own = own_mailbox(envelope);
	struct transfer *receive = first_arrival(own) ? NULL : oldest_posted(envelope, own);
	size_t element = tutti_type_size(frame->signature.type);

	if (!element || frame->signature.count > frame->total ||
	    frame->signature.count * element != frame->total)
		return false;
	if (!receive)
		return keep(envelope, frame, payload);
	peer_return_credit(peer, eager_cost(frame->total));
	if (!bind_to(receive, peer, frame->step, &frame->signature))
		return true;
	if (!transfer_take(receive, frame, payload, false))
		return false;
	if (receive->moved == frame->total)
		finish(receive);
	else
		await_data(receive);
	return true;
}

struct transfer *match_find(const struct peer *peer, const struct frame *frame)
{
	const struct mailbox *own = mailbox_of(peer, frame);

	if (!own)
		return NULL;
	LIST_EACH(at, &own->receives) {
		struct transfer *receive = receive_at(at);

		if (receive->state != RECEIVE_MATCHED)
			break;
		if (receive->message.step == frame->step)
			return receive;
	}
	return NULL;
}

/* Searches backwards, since an incomplete arrival is nearly always the last in its mailbox. */
static struct arrival *find_partial(const struct peer *peer, const struct frame *frame)
{
	const struct mailbox *own = mailbox_of(peer, frame);

	for (struct list *at = own ? own->arrivals.prev : NULL; own && at != &own->arrivals;
	     at = at->prev) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->filled < arrival->total && arrival->step == frame->step)
			return arrival;
	}
	return NULL;
}

NOINLINE static bool fill_partial(struct peer *peer, const struct frame *frame, const void *payload,
				  const _Atomic uint16_t *cancelled)
{
	struct arrival *arrival = find_partial(peer, frame);

	if (!arrival)
		return true;
	if (!arrival_fill(arrival, frame, payload))
		return false;
	if (payload_was_cancelled(cancelled))
		drop(envelope_of(peer, frame), arrival);
	else if (arrival_is_whole(arrival))
		rematch(envelope_of(peer, frame));
	return true;
}

bool match_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		   const _Atomic uint16_t *cancelled)
{
	struct transfer *receive = match_find(peer, frame);

	if (!receive)
		return fill_partial(peer, frame, payload, cancelled);
	if (!transfer_take(receive, frame, payload, cancelled))
		return false;
	if (payload_was_cancelled(cancelled))
		fail_recalled(receive);
	else if (receive->moved == receive->message.data.size)
		finish(receive);
	return true;
}

static void forget_unmatched(struct peer *peer, const struct frame *frame)
{
	peer->unmatched.known &= peer->unmatched.step != frame->step;
}

void match_on_offer(struct peer *peer, const struct frame *frame)
{
	struct envelope envelope = envelope_of(peer, frame);
	struct mailbox *own = own_mailbox(envelope);
	struct transfer *receive = first_arrival(own) ? NULL : oldest_posted(envelope, own);

	if (!receive) {
		peer->unmatched =
			(typeof(peer->unmatched)){true, frame->step, frame->context, frame->key};
		return;
	}
	forget_unmatched(peer, frame);
	if (!bind_to(receive, peer, frame->step, &frame->signature) || !await_data(receive))
		return;
	if (frame->signature.negotiation && receive->pace &&
	    receive->pace->bypass == BYPASS_POSSIBLE) {
		receive->pace->bypass = BYPASS_MATCHED;
		pace_report(receive);
	}
	transfer_grant(receive);
}

bool match_on_recall(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)payload;
	if (!frame->tagged)
		return false;
	forget_unmatched(peer, frame);

	struct transfer *receive = match_find(peer, frame);
	struct arrival *arrival = receive ? NULL : find_partial(peer, frame);
	if (receive)
		fail_recalled(receive);
	else if (arrival)
		drop(envelope_of(peer, frame), arrival);
	return true;
}

/* Gives back all messages of a failed call before any is matched again. It starts with the last
 * one, so that each is inserted at the head of its list without a search. */
COLD static void give_all_back(struct call *call)
{
	for (struct list *at = call->transfers.next; at != &call->transfers;) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->state == RECEIVE_MATCHED)
			unmatch_successors(transfer);
		at = at->next;
		if (transfer->state == RECEIVE_MATCHED)
			set_aside(transfer);
		else
			transfer_cancel(transfer);
	}
	for (struct list *at = call->received.prev; at != &call->received; at = at->prev)
		give_back(OWNER(at, struct transfer, in_call));
	LIST_EACH(at, &call->received) {
		const struct transfer *receive = OWNER(at, struct transfer, in_call);

		rematch(envelope_for(receive->peer, &receive->message));
	}
}

/* Nobody will receive the rest of these messages, so their senders can stop. */
COLD static void refuse_all(const struct call *call)
{
	LIST_EACH(at, &call->transfers) {
		const struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->state == RECEIVE_MATCHED)
			refuse(transfer->peer, &transfer->message, transfer->message.step,
			       CAUSE_ABORTED);
	}
}

void match_close(struct call *call)
{
	const struct net *net = call->context->net;

	if (call_failed(call) && !net->discards_messages && !net->dropped_out.cause &&
	    !call->context->revoked)
		give_all_back(call);
	else if (call_failed(call) && !call->context->revoked)
		refuse_all(call);
	LIST_EACH(at, &call->received) {
		struct transfer *receive = OWNER(at, struct transfer, in_call);

		if (receive->arrival)
			arrival_free(receive->arrival);
		transfer_cancel(receive);
	}
}

char *match_to_restore(const struct pace *pace)
{
	return pace->given_back ? pace->given_back->data : NULL;
}

void match_restored(struct pace *pace, const struct message *receive, bool intact)
{
	struct arrival *arrival = pace->given_back;
	struct envelope envelope = envelope_for(arrival->peer, receive);

	arrival->restorer = NULL;
	pace->given_back = NULL;
	if (intact)
		rematch(envelope);
	else
		drop(envelope, arrival);
}
