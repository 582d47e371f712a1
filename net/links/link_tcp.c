/* Frames over non-blocking sockets. What the kernel does not take of a frame is kept in a private
 * copy, so a send can always be abandoned between frames. Incoming data is handed over as it comes,
 * and read straight into its destination where it would only be copied there. */
#include "net/links/link_tcp.h"

#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>

enum {
	HEADER = sizeof(struct frame)
};

/* All of a rank's TCP links, as one source. */
struct tcp {
	struct source source;
	struct net *net;
	size_t count, capacity;
	struct tcp_link **links;
	struct pollfd *polls;
};

struct tcp_link {
	struct link link;
	struct tcp *tcp;
	struct rails rails;
	struct timer silence;

	char *unsent; /* the rest of one frame, from the pool */
	size_t unsent_at, unsent_size;
	int deaf; /* the errno of a failed send; the link ends once what has come is read */

	bool in_frame; /* `frame` is being read, and its length is what is left of it */
	bool paused;   /* whole frames may be left in the buffer */
	struct frame frame;
};

static struct loop *loop_of(const struct tcp_link *self)
{
	return self->tcp->net->loop;
}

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

/* Returns what the kernel took, which may be nothing. */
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

static void drop_unsent(struct tcp_link *self)
{
	pool_return(self->tcp->net->pool, self->unsent, self->unsent_size);
	self->unsent = NULL;
}

static bool send_unsent(struct tcp_link *self)
{
	size_t sent = transmit(self,
			       &(struct iovec){self->unsent + self->unsent_at,
					       self->unsent_size - self->unsent_at},
			       1);

	self->unsent_at += sent;
	if (self->unsent_at == self->unsent_size || self->deaf)
		drop_unsent(self);
	rails_want_room(&self->rails, self->unsent);
	return sent > 0;
}

static ssize_t tcp_send(struct link *link, struct frame *frame, struct span payload)
{
	struct tcp_link *self = (struct tcp_link *)link;
	bool stripes = rails_are_several(&self->rails);
	size_t sent = 0;

	if (self->unsent || self->deaf)
		return LINK_FULL;
	if (frame_is_data(frame))
		payload.size = MIN(payload.size, stripes ? RAIL_STRIPE_BYTES : TCP_FRAME_BYTES);
	frame->length = (uint32_t)payload.size;

	/* Taken first: once part of the frame is out, there is no way back. */
	self->unsent_size = HEADER + payload.size;
	self->unsent = pool_take(self->tcp->net->pool, self->unsent_size);
	if (!self->unsent) {
		loss_collapse(self->tcp->net, CAUSE_SYSTEM, self->tcp->net->rank, ENOMEM);
		return LINK_FULL;
	}
	frame->next_rail = stripes ? rails_begin_frame(&self->rails, self->unsent_size) : 0;

	bool gathers = payload.layout || payload.size <= TCP_GATHER_BYTES;
	if (!gathers)
		sent = transmit(self,
				(struct iovec[]){{frame, HEADER}, {payload.data, payload.size}}, 2);

	size_t skip = MAX(sent, HEADER) - HEADER;
	memcpy(self->unsent, frame, HEADER);
	span_copy(span_of(self->unsent + HEADER + skip, payload.size - skip),
		  span_after(payload, skip));
	self->unsent_at = sent;
	if (sent == self->unsent_size || self->deaf)
		drop_unsent(self);
	else
		send_unsent(self);
	return self->deaf ? LINK_FULL : (ssize_t)payload.size;
}

static bool tcp_flushed(struct link *link)
{
	struct tcp_link *self = (struct tcp_link *)link;

	return self->deaf || (!self->unsent && rails_are_drained(&self->rails));
}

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

/* Hands over the next frame in the buffer, or what has come of it. False if it needs more. */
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
		if (!frame_is_data(&self->frame) && self->frame.length > NOTICE_PAYLOAD_MAX) {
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

/* Where the bulk of the frame in hand can be read to directly, after the few bytes in the buffer.
 */
static struct span landing(struct tcp_link *self)
{
	size_t left = self->in_frame ? self->frame.length : 0;
	struct span to = left >= TCP_LAND_BYTES && frame_is_data(&self->frame)
				 ? peer_landing(self->link.peer, &self->frame)
				 : span_of(NULL, 0);

	to.size = to.size < TCP_LAND_BYTES ? 0 : MIN(to.size, left);
	return to;
}

/* One read. It stops at the next header, so that a large frame behind it can land directly. */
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

		int code = got < 0 ? errno : self->deaf; /* the kernel tells it only once */
		bool closed = !code || code == ECONNRESET || code == EPIPE;
		peer_broken(self->link.peer, closed ? LOSS_CLOSED : LOSS_SILENT);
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

/* It pauses when a frame has made a task ready, since that task may post the next one's receive. */
static bool receive(struct tcp_link *self)
{
	const struct list *tasks = &loop_of(self)->tasks;

	if (!self->paused && !fill(self))
		return false;
	self->paused = false;
	while (self->link.peer && parse(self)) {
		if (!list_empty(tasks)) {
			self->paused = self->rails.in->start < self->rails.in->end;
			break;
		}
	}
	return true;
}

static bool serve(struct tcp_link *self, unsigned events)
{
	bool busy = false;

	if (self->link.peer && self->unsent && events & ~POLLIN) {
		busy = send_unsent(self);
		if (!self->unsent)
			peer_flush(self->link.peer);
	}
	if (self->link.peer && (self->paused || events & ~POLLOUT))
		busy |= receive(self);
	return busy;
}

static void on_ready(struct rails *rails, unsigned events)
{
	serve(OWNER(rails, struct tcp_link, rails), events);
}

static bool tcp_poll(struct source *source)
{
	struct tcp *tcp = (struct tcp *)source;
	bool busy = false;

	if (tcp->count <= TCP_DIRECT_LINKS) {
		for (size_t i = 0; i < tcp->count; i++)
			busy |= serve(tcp->links[i], POLLIN | POLLOUT);
		return busy;
	}
	for (size_t i = 0; i < tcp->count; i++) {
		const struct watch *in = &tcp->links[i]->rails.in->watch;

		tcp->polls[i] = (struct pollfd){in->fd, (short)(in->events | POLLIN), 0};
	}
	poll(tcp->polls, tcp->count, 0);
	for (size_t i = 0; i < tcp->count; i++) {
		unsigned unpolled = rails_are_several(&tcp->links[i]->rails) ? POLLOUT : 0;

		busy |= serve(tcp->links[i], (unsigned)tcp->polls[i].revents | unpolled);
	}
	return busy;
}

static bool tcp_arm(struct source *source, bool armed)
{
	struct tcp *tcp = (struct tcp *)source;

	for (size_t i = 0; armed && i < tcp->count; i++)
		if (tcp->links[i]->paused || !rails_are_watched(&tcp->links[i]->rails))
			return false;
	return true;
}

static void tcp_close(struct link *link)
{
	struct tcp_link *self = (struct tcp_link *)link;
	struct tcp *tcp = self->tcp;

	for (size_t i = 0; i < tcp->count; i++)
		if (tcp->links[i] == self)
			tcp->links[i] = tcp->links[--tcp->count];
	timer_stop(loop_of(self), &self->silence);
	rails_close(&self->rails);
	drop_unsent(self);
	memory_free(self);
}

static bool make_room(struct net *net)
{
	if (!net->tcp && (net->tcp = memory_zalloc(1, sizeof(*net->tcp)))) {
		net->tcp->source = (struct source){.poll = tcp_poll, .arm = tcp_arm};
		net->tcp->net = net;
		list_append(&net->loop->sources, &net->tcp->source.link);
	}

	struct tcp *tcp = net->tcp;
	if (!tcp || tcp->count < tcp->capacity)
		return tcp;

	size_t capacity = tcp->capacity * 2 + 8;
	struct tcp_link **links = memory_resize(tcp->links, capacity * sizeof(struct tcp_link *));
	struct pollfd *polls = memory_resize(tcp->polls, capacity * sizeof(*polls));
	tcp->links = links ? links : tcp->links;
	tcp->polls = polls ? polls : tcp->polls;
	if (links && polls)
		tcp->capacity = capacity;
	return links && polls;
}

static const struct link_class tcp_class = {
	.name = "tcp", .send = tcp_send, .flushed = tcp_flushed, .close = tcp_close};

int tcp_link(struct net *net, int fd, struct link **link)
{
	struct tcp_link *self = make_room(net) ? memory_zalloc(1, sizeof(*self)) : NULL;

	if (!self)
		return ENOMEM;
	self->link.class = &tcp_class;
	self->tcp = net->tcp;

	int code = rails_open(&self->rails, net, &self->link, fd, on_ready);
	if (code) {
		memory_free(self);
		return code;
	}
	net->tcp->links[net->tcp->count++] = self;
	*link = &self->link;
	return 0;
}

struct rails *tcp_rails(struct link *link)
{
	return link && link->class == &tcp_class ? &((struct tcp_link *)link)->rails : NULL;
}

void tcp_free(struct tcp *tcp)
{
	if (!tcp)
		return;
	list_remove(&tcp->source.link);
	memory_free(tcp->links);
	memory_free(tcp->polls);
	memory_free(tcp);
}
