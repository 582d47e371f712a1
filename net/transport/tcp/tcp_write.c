/* Sends frames over TCP. The part of a frame that the kernel does not accept is copied to `unsent`,
 * so a send can always be cancelled between frames. */
#include "net/transport/tcp/tcp.h"
#include "net/transport/tcp/tuning.h"

#include <errno.h>

#define TCP_BATCH_AFTER 4 /* this many consecutive frames are sent before batching starts */
#define TCP_BATCH_BYTES (32 * KIB)

static void check_silence(struct timer *timer)
{
	struct tcp_link *self = OWNER(timer, struct tcp_link, silence);
	int64_t limit_ms = self->tcp->net->settings.host_timeout_ms;

	if (!self->link.peer || self->link.class->flushed(&self->link))
		return;
	if (rails_are_silent(&self->rails))
		peer_broken(self->link.peer, LOSS_SILENT);
	else
		timer_start(loop_of(self), timer, loop_deadline(loop_of(self), limit_ms / 8),
			    check_silence);
}

/* Returns how many bytes the kernel accepted, which may be 0. */
static size_t transmit(struct tcp_link *self, struct iovec *parts, size_t count)
{
	int fd = self->rails.out->watch.fd, flags = MSG_NOSIGNAL | MSG_DONTWAIT;
	ssize_t sent =
		count == 1 ? send(fd, parts->iov_base, parts->iov_len, flags)
			   : sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
				     flags);

	if (sent < 0 && errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM) {
		self->deaf = errno;
		rails_stop_reading(&self->rails);
	}
	if (!self->silence.from)
		timer_start(
			loop_of(self), &self->silence,
			loop_deadline(loop_of(self), self->tcp->net->settings.host_timeout_ms / 8),
			check_silence);
	return (size_t)MAX(sent, 0);
}

void tcp_drop_unsent(struct tcp_link *self)
{
	pool_return(self->tcp->net->pool, self->unsent, self->unsent_capacity);
	self->unsent = NULL;
}

bool tcp_send_unsent(struct tcp_link *self)
{
	size_t sent = transmit(
		self,
		&(struct iovec){self->unsent + self->unsent_at, self->unsent_end - self->unsent_at},
		1);

	self->batching = false;
	self->unsent_at += sent;
	if (self->unsent_at == self->unsent_end || self->deaf)
		tcp_drop_unsent(self);
	rails_want_room(&self->rails, self->unsent);
	return sent > 0;
}

static bool reserve(struct tcp_link *self, size_t bytes)
{
	struct net *net = self->tcp->net;

	self->unsent_at = self->unsent_end = 0;
	self->unsent_capacity = bytes;
	self->unsent = pool_take(net->pool, bytes);
	if (!self->unsent)
		net_fail(net, ENOMEM);
	return self->unsent;
}

/* Batching lets a caller who posts many small collectives in a row share one system call. */
static bool may_batch(const struct tcp_link *self, const struct post *post)
{
	return post->flags & POST_BATCH && self->streak > TCP_BATCH_AFTER &&
	       post->payload.size <= TCP_GATHER_BYTES && !rails_are_several(&self->rails);
}

static ssize_t add_to_batch(struct tcp_link *self, struct frame *frame, struct span payload)
{
	if (!self->unsent && !reserve(self, TCP_BATCH_BYTES))
		return LINK_FULL;
	self->batching = true;
	frame->length = (uint32_t)payload.size;
	frame->next_rail = 0;
	memcpy(self->unsent + self->unsent_end, frame, HEADER);
	span_copy(span_of(self->unsent + self->unsent_end + HEADER, payload.size), payload);
	self->unsent_end += HEADER + payload.size;
	self->rails.out->accepted += HEADER + payload.size;
	return (ssize_t)payload.size;
}

ssize_t tcp_post(struct link *link, struct frame *frame, struct post *post)
{
	struct span payload = post->payload;
	struct tcp_link *self = (struct tcp_link *)link;
	bool stripes = rails_are_several(&self->rails);
	size_t sent = 0;

	self->streak++;

	bool batches = may_batch(self, post);
	if (self->batching &&
	    (!batches || self->unsent_end + HEADER + payload.size > TCP_BATCH_BYTES))
		tcp_send_unsent(self);
	if ((self->unsent && !self->batching) || self->deaf)
		return LINK_FULL;
	if (batches)
		return add_to_batch(self, frame, payload);
	if (frame_is_data(frame))
		payload.size = MIN(payload.size, stripes ? RAIL_STRIPE_BYTES : TCP_FRAME_BYTES);
	frame->length = (uint32_t)payload.size;

	/* Allocate first: once part of the frame is sent, the rest must follow. */
	if (!reserve(self, HEADER + payload.size))
		return LINK_FULL;
	self->unsent_end = HEADER + payload.size;
	frame->next_rail = stripes ? rails_begin_frame(&self->rails, self->unsent_end) : 0;
	self->rails.out->accepted += self->unsent_end;

	bool gathers = payload.layout || payload.size <= TCP_GATHER_BYTES;
	if (!gathers)
		sent = transmit(self,
				(struct iovec[]){{frame, HEADER}, {payload.data, payload.size}}, 2);

	size_t skip = MAX(sent, HEADER) - HEADER;
	memcpy(self->unsent, frame, HEADER);
	span_copy(span_of(self->unsent + HEADER + skip, payload.size - skip),
		  span_after(payload, skip));
	self->unsent_at = sent;
	if (sent == self->unsent_end || self->deaf)
		tcp_drop_unsent(self);
	else
		tcp_send_unsent(self);
	return self->deaf ? LINK_FULL : (ssize_t)payload.size;
}

bool tcp_flushed(struct link *link)
{
	struct tcp_link *self = (struct tcp_link *)link;

	return self->deaf || (!self->unsent && rails_are_drained(&self->rails));
}

void tcp_position(struct link *link, struct link_position *position)
{
	const struct rails *rails = &((struct tcp_link *)link)->rails;

	for (unsigned number = 0; number < RAILS_MAX; number++)
		position->at[number] = rails->all[number] ? rails->all[number]->accepted : 0;
}

bool tcp_delivered(struct link *link, const struct link_position *position)
{
	const struct tcp_link *self = (struct tcp_link *)link;

	for (unsigned number = 0; number < RAILS_MAX; number++) {
		const struct rail *rail = self->rails.all[number];
		size_t unsent = rail == self->rails.out ? self->unsent_end - self->unsent_at : 0;

		if (position->at[number] && !rail_has_delivered(rail, unsent, position->at[number]))
			return false;
	}
	return true;
}
