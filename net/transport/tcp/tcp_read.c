/* Receives frames over TCP. Data is delivered in pieces as it arrives. Large payloads that would
 * only be copied are read directly into the receive buffer. */
#include "net/transport/tcp/tcp.h"
#include "net/transport/tcp/tuning.h"

#include <errno.h>

static void hand_over(struct tcp_link *self, const void *bytes, size_t size)
{
	struct frame piece = self->frame;

	piece.length = (uint32_t)size;
	self->frame.length -= piece.length;
	self->in_frame = self->frame.length > 0;
	self->frame.type = FRAME_DATA;
	self->frame.credit = 0;
	if (!self->in_frame && piece.next_rail != self->rails.in->number &&
	    !rails_follow(&self->rails, piece.next_rail))
		peer_broken(self->link.peer, LOSS_GARBAGE);
	else
		peer_receive(self->link.peer, &piece, bytes, NULL);
}

/* Delivers the next frame in the buffer, or as much as has arrived. False if it needs more
 * bytes. */
static bool parse(struct tcp_link *self)
{
	struct rail *in = self->rails.in;
	bool begins = !self->in_frame;

	if (begins) {
		if (in->end - in->start < HEADER)
			return false;
		memcpy(&self->frame, in->buffer + in->start, HEADER);
		in->start += HEADER;
		self->in_frame = true;
		if (!frame_is_data(&self->frame) && self->frame.length > CONTROL_PAYLOAD_MAX) {
			peer_broken(self->link.peer, LOSS_GARBAGE);
			return false;
		}
	}

	size_t size = MIN(in->end - in->start, self->frame.length);
	if (size < self->frame.length) {
		if (!frame_is_data(&self->frame))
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
	size_t left = self->in_frame ? self->frame.length : 0;
	struct span to = left >= TCP_LAND_BYTES && frame_is_data(&self->frame)
				 ? peer_destination(self->link.peer, &self->frame)
				 : span_of(NULL, 0);

	to.size = to.size < TCP_LAND_BYTES ? 0 : MIN(to.size, left);
	return to;
}

COLD static void on_end(struct tcp_link *self, int code)
{
	if (code && code != ECONNRESET && code != EPIPE) {
		peer_broken(self->link.peer, LOSS_SILENT);
		return;
	}
	self->ended = true;
	self->deaf = EPIPE;
	rails_stop_watching(&self->rails);
	liveness_judge(&self->liveness);
}

/* Reads once. Within a large frame it stops after the next header, to read that frame in place. */
static bool fill(struct tcp_link *self)
{
	struct rail *in = self->rails.in;
	size_t kept = in->end - in->start;
	struct span to = landing(self);
	ssize_t got;

	memmove(in->buffer, in->buffer + in->start, kept);
	in->start = 0;
	in->end = kept;
	if (to.size) {
		struct iovec parts[] = {
			{to.data + kept, to.size - kept},
			{in->buffer + kept, to.size == self->frame.length ? HEADER : 0}};

		got = recvmsg(in->watch.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
			      MSG_DONTWAIT);
	} else {
		size_t wanted = self->in_frame ? self->frame.length + HEADER : 0;

		wanted = MIN(MAX(wanted, TCP_FIRST_READ_BYTES), sizeof(in->buffer));
		got = recv(in->watch.fd, in->buffer + kept, wanted - kept, MSG_DONTWAIT);
	}
	if (got <= 0) {
		if (got < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOMEM))
			return false;

		on_end(self, got < 0 ? errno : self->deaf); /* a failed send has taken the error */
		return true;
	}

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
	while (self->link.peer && !self->ended && parse(self)) {
		if (!list_empty(tasks)) {
			self->paused = self->rails.in->start < self->rails.in->end;
			break;
		}
	}
	return true;
}
