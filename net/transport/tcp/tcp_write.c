/* Sends frames over TCP, and keeps them in the resend queue. A large payload is only borrowed,
 * since the peer's acknowledgement usually makes a copy needless. The link copies it whenever it
 * has nothing else to do, so a send never waits for that acknowledgement. */
#include "net/transport/tcp/tcp.h"
#include "net/transport/tcp/tuning.h"

#include <errno.h>

#define TCP_BATCH_AFTER 4 /* this many consecutive frames are sent before batching starts */
#define TCP_BATCH_BYTES (32 * KIB)
#define TCP_ACK_POLLS 128 /* idle polls that wait for an acknowledgement, before copying starts */
#define PARTS_MAX 32

/* Returns true if the stream accepted anything. */
static bool transmit(struct tcp_link *self, struct iovec *parts, size_t count)
{
	const struct rail *out = self->rails.out;
	ssize_t sent = stream_send(&out->stream, parts, count);

	if (sent > 0)
		self->sent += (size_t)sent;
	else if (sent < 0 && !socket_should_retry(errno))
		tcp_fail(self, out->number, out->stream.fd, errno);
	if (!self->watchdog.from)
		tcp_start_watchdog(self);
	return sent > 0;
}

bool tcp_send_queued(struct tcp_link *self)
{
	struct iovec parts[PARTS_MAX];
	bool moved =
		self->state == TCP_UP && tcp_has_unsent(self) &&
		transmit(self, parts, resend_parts(&self->queue, self->sent, parts, PARTS_MAX));

	self->batching = false;
	rails_want_room(&self->rails, self->state == TCP_UP && tcp_has_unsent(self));
	return moved;
}

/* The queue is emptied, since nothing may stay borrowed. */
static void run_out_of_memory(struct tcp_link *self)
{
	net_fail(self->tcp->net, ENOMEM);
	tcp_fail(self, 0, -1, ENOMEM);
	resend_release(&self->queue, self->sent = self->queue.end);
}

static void append(struct tcp_link *self, struct tcp_header *header, struct span payload,
		   bool borrows)
{
	struct rails *rails = &self->rails;
	size_t size = HEADER + payload.size;

	header->received = self->acknowledged = self->received;
	header->position = (uint32_t)self->queue.end;
	header->next_rail =
		(uint8_t)(rails_are_several(rails) ? rails_begin_frame(rails, size) : rails->first);
	self->owes_ack = self->ack_due = false;
	rails->out->accepted += size;
	if (!payload.layout &&
	    payload.size > TCP_GATHER_BYTES) /* the peer need not wait for a copy */
		transmit(self, (struct iovec[]){{header, HEADER}, {payload.data, payload.size}}, 2);
	if (!resend_append(&self->queue, span_of(header, HEADER)) ||
	    !(borrows ? resend_borrow : resend_append)(&self->queue, payload))
		run_out_of_memory(self);
}

void tcp_send_ack(struct tcp_link *self)
{
	append(self, &(struct tcp_header){.ack_only = true}, span_of(NULL, 0), false);
	tcp_send_queued(self);
}

/* Batching lets a caller who posts many small collectives in a row share one system call. */
static bool may_batch(const struct tcp_link *self, const struct post *post)
{
	return post->flags & POST_BATCH && self->streak > TCP_BATCH_AFTER &&
	       post->payload.size <= TCP_GATHER_BYTES && !rails_are_several(&self->rails);
}

ssize_t tcp_post(struct link *link, struct frame *frame, struct post *post)
{
	struct tcp_link *self = (struct tcp_link *)link;
	struct span payload = post->payload;
	size_t most = rails_are_several(&self->rails) ? RAIL_STRIPE_BYTES : TCP_FRAME_BYTES;

	self->streak++;

	bool batches = may_batch(self, post);
	if (self->batching && (!batches || self->queue.end - self->sent >= TCP_BATCH_BYTES))
		tcp_send_queued(self);
	if (!tcp_has_room(self)) {
		self->refused = true;
		return LINK_FULL;
	}
	if (frame_is_data(frame))
		payload.size = MIN(payload.size, most);
	frame->length = (uint32_t)payload.size;

	uint64_t end = self->queue.end + HEADER + payload.size;
	bool borrows = post->flags & POST_KEEP && payload.size >= TCP_BORROW_BYTES;
	append(self, &(struct tcp_header){.ack_soon = borrows, .frame = *frame}, payload, borrows);
	if (self->queue.end != end)
		return LINK_FULL;
	self->frame_end = end;
	if (post->flags &
	    POST_KEEP) { /* even if copied, since its send waits for the last ticket */
		post->ticket = self->ticket = end;
		self->idle_polls = 0;
	}
	if (batches)
		self->batching = true;
	else
		tcp_send_queued(self);
	return (ssize_t)payload.size;
}

static void copy_borrowed(struct tcp_link *self)
{
	if (!resend_copy_borrowed(&self->queue))
		run_out_of_memory(self);
}

bool tcp_return_payloads(struct tcp_link *self, bool idle)
{
	if (idle && resend_borrows(&self->queue) && ++self->idle_polls > TCP_ACK_POLLS)
		copy_borrowed(self);
	self->reported = resend_owned_end(&self->queue);
	return peer_completed(self->link.peer, self->reported) || idle;
}

void tcp_cancel(struct link *link, const struct frame *frame)
{
	struct tcp_link *self = (struct tcp_link *)link;

	(void)frame;
	while (resend_borrows(&self->queue))
		copy_borrowed(self);
}

void tcp_settle(struct link *link)
{
	tcp_cancel(link, NULL);
	tcp_return_payloads((struct tcp_link *)link, false);
}

/* Bytes in the peer's kernel survive a reset, unless the peer has yet to take up the session. With
 * TLS they may still be found damaged, so the link then waits for the peer itself. */
bool tcp_flushed(struct link *link)
{
	const struct tcp_link *self = (struct tcp_link *)link;

	return self->queue.start >= self->frame_end ||
	       (self->state == TCP_UP && self->confirmed && !self->encrypted &&
		!tcp_has_unsent(self) && rails_are_drained(&self->rails));
}

/* A position has an entry for each rail, and then one for the link's stream. */
_Static_assert(RAILS_MAX < LENGTH((struct link_position){0}.at), "a position has room");

void tcp_position(struct link *link, struct link_position *position)
{
	const struct tcp_link *self = (struct tcp_link *)link;
	struct rail *const *all = self->rails.all;

	for (unsigned number = 0; number < RAILS_MAX; number++)
		position->at[number] = all[number] ? all[number]->accepted : 0;
	position->at[RAILS_MAX] = self->queue.end;
}

bool tcp_delivered(struct link *link, const struct link_position *position)
{
	const struct tcp_link *self = (struct tcp_link *)link;

	if (self->queue.start >= position->at[RAILS_MAX])
		return true;
	for (unsigned number = 0; number < RAILS_MAX && self->state == TCP_UP; number++) {
		const struct rail *rail = self->rails.all[number];
		size_t unsent = rail == self->rails.out ? self->queue.end - self->sent : 0;
		uint64_t needed =
			position->at[number] > self->resumed_at ? position->at[number] : 0;

		if (!needed && number == self->rails.first)
			needed = MIN(position->at[RAILS_MAX], self->resumed_at);
		if (needed && !rail_has_delivered(rail, unsent, needed))
			return false;
	}
	return self->state == TCP_UP && self->confirmed;
}
