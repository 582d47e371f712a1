/* Receives frames over TCP. Data is delivered in pieces as it arrives, so a new session may resume
 * in the middle of a frame. Large payloads that would only be copied are read directly into the
 * receive buffer. */
#include "net/transport/tcp/tcp.h"
#include "net/transport/tcp/tuning.h"

#include <errno.h>

static void on_ack_delay(struct timer *timer)
{
	struct tcp_link *self = OWNER(timer, struct tcp_link, ack_timer);

	self->ack_due |= self->owes_ack;
}

static void note_arrival(struct tcp_link *self)
{
	self->owes_ack = true;
	self->ack_due |= self->header.ack_soon && !self->in_frame;
	self->ack_due |= self->received - self->acknowledged >= ACK_BYTES;
	if (!self->ack_timer.from)
		timer_start(loop_of(self), &self->ack_timer, loop_now(loop_of(self)) + ACK_DELAY,
			    on_ack_delay);
}

static void hand_over(struct tcp_link *self, const void *bytes, size_t size)
{
	struct tcp_header *header = &self->header;
	struct frame piece = header->frame;

	piece.length = (uint32_t)size;
	header->frame.length -= piece.length;
	header->frame.type = FRAME_DATA;
	header->frame.credit = 0;
	self->in_frame = header->frame.length > 0;
	self->received += size;
	if (!self->in_frame && self->received > self->peer_resumed_at &&
	    header->next_rail != self->rails.in->number &&
	    !rails_follow(&self->rails, header->next_rail)) {
		peer_broken(self->link.peer, LOSS_GARBAGE);
	} else if (header->ack_only) {
		self->ack_due |= self->received - self->acknowledged >= ACK_BYTES;
	} else {
		note_arrival(self);
		peer_receive(self->link.peer, &piece, bytes, NULL);
	}
}

/* Returns false if the header is malformed. One that is sent again has an old acknowledgement. */
static bool take_header(struct tcp_link *self, const char *bytes)
{
	const struct tcp_header *header = memcpy(&self->header, bytes, HEADER);

	if (header->position != (uint32_t)self->received || header->received > self->sent ||
	    (!frame_is_data(&header->frame) && header->frame.length > CONTROL_PAYLOAD_MAX) ||
	    (header->ack_only && header->frame.length))
		return false;
	if (header->received > self->queue.start)
		resend_release(&self->queue, header->received);
	if (UNLIKELY(path_has_traffic(&self->path, self->queue.start + self->received)))
		tcp_follow_path(self);
	/* A peer that acknowledges later bytes is alive, so that FIN came from a proxy. */
	if (UNLIKELY(self->liveness.state == LIVENESS_CLOSED) && header->received > self->fin_at)
		liveness_reset(&self->liveness);
	self->received += HEADER;
	self->in_frame = true;
	return true;
}

/* Delivers the next frame in the buffer, or as much as has arrived. False if it needs more
 * bytes. */
static bool parse(struct tcp_link *self)
{
	const struct frame *frame = &self->header.frame;
	struct rail *in = self->rails.in;
	bool begins = !self->in_frame;

	if (begins) {
		if (in->end - in->start < HEADER)
			return false;
		if (!take_header(self, in->buffer + in->start)) {
			peer_broken(self->link.peer, LOSS_GARBAGE);
			return false;
		}
		in->start += HEADER;
	}

	size_t size = MIN(in->end - in->start, frame->length);
	if (size < frame->length) {
		if (!frame_is_data(frame))
			return false;
		size -= size % FRAME_CUT;
		if (!size && !begins)
			return false;
	}
	in->start += size;
	hand_over(self, in->buffer + in->start - size, size);
	return true;
}

/* The receive buffer into which the rest of the current frame can be read, or an empty span. */
static struct span landing(struct tcp_link *self)
{
	const struct frame *frame = &self->header.frame;
	size_t left = self->in_frame ? frame->length : 0;
	struct span to = left >= TCP_LAND_BYTES && frame_is_data(frame)
				 ? peer_destination(self->link.peer, frame)
				 : span_of(NULL, 0);

	to.size = to.size < TCP_LAND_BYTES ? 0 : MIN(to.size, left);
	return to;
}

/* Reads once. Within a large frame it stops after the next header, to read that frame in place. */
static bool fill(struct tcp_link *self)
{
	struct rail *in = self->rails.in;
	size_t kept = in->end - in->start, left = self->header.frame.length;
	struct span to = landing(self);
	ssize_t got;

	memmove(in->buffer, in->buffer + in->start, kept);
	in->start = 0;
	in->end = kept;
	if (to.size) {
		struct iovec parts[] = {{to.data + kept, to.size - kept},
					{in->buffer + kept, to.size == left ? HEADER : 0}};

		got = stream_receive(&in->stream, parts, LENGTH(parts));
	} else {
		size_t wanted = self->in_frame ? left + HEADER : 0;

		wanted = MIN(MAX(wanted, TCP_FIRST_READ_BYTES), sizeof(in->buffer));
		got = stream_receive(&in->stream, &(struct iovec){in->buffer + kept, wanted - kept},
				     1);
	}
	if (got == 0 || (got < 0 && !socket_should_retry(errno))) {
		tcp_fail(self, in->number, in->stream.fd, got < 0 ? errno : ECONNRESET);
		tcp_end_session(self);
		return true;
	}
	if (in->stream.tls && !self->watchdog.from && tls_is_mid_record(in->stream.tls))
		tcp_start_watchdog(self);
	if (got < 0)
		return false;
	self->confirmed = true;

	size_t landed = to.size ? MIN((size_t)got, to.size - kept) : 0;
	in->end += (size_t)got - landed;
	if (landed) {
		memcpy(to.data, in->buffer, kept);
		in->start = kept;
		hand_over(self, to.data, kept + landed);
	}
	return true;
}

/* Pauses when a frame has scheduled a task, since that task may post the next frame's receive. */
bool tcp_receive(struct tcp_link *self)
{
	const struct list *tasks = &loop_of(self)->tasks;

	if (!self->paused && !fill(self))
		return false;
	self->paused = false;
	while (self->link.peer && self->state != TCP_DOWN && parse(self)) {
		if (!list_empty(tasks)) {
			self->paused = self->rails.in->start < self->rails.in->end;
			break;
		}
	}
	return true;
}
