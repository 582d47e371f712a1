/* Frames over a non-blocking socket. What the kernel does not take of a frame is kept in a private
 * copy, so a send can always be abandoned between frames. Incoming data is handed over as it comes,
 * and read straight into its destination where it would only be copied there. */
#include "net/links/link_tcp.h"

#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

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
	struct watch watch;
	struct timer silence;

	char *unsent; /* the rest of one frame, from the pool */
	size_t unsent_at, unsent_size;
	int deaf; /* the errno of a failed send; the link ends once what has come is read */

	bool in_frame; /* `frame` is being read, and its length is what is left of it */
	bool paused;   /* whole frames may be left in the buffer */
	struct frame frame;
	size_t start, end;
	char buffer[TCP_BUFFER_BYTES];
};

static struct loop *loop_of(const struct tcp_link *self)
{
	return self->tcp->net->loop;
}

/* Keepalive finds a dead host only while nothing is outstanding. TCP_USER_TIMEOUT would cover the
 * rest, but it also drops a stopped peer, whose kernel still answers. */
bool tcp_is_silent(int fd, int64_t limit_ms)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
	       info.tcpi_last_ack_recv >= limit_ms * 3 / 4 &&
	       info.tcpi_retransmits + info.tcpi_probes > 1;
}

static void check_silence(struct timer *timer)
{
	struct tcp_link *self = OWNER(timer, struct tcp_link, silence);
	int64_t limit_ms = self->tcp->net->settings.host_timeout_ms;

	if (!self->link.peer || self->link.class->flushed(&self->link))
		return;
	if (tcp_is_silent(self->watch.fd, limit_ms))
		peer_broken(self->link.peer, LOSS_SILENT);
	else
		timer_start(loop_of(self), timer, loop_deadline(loop_of(self), limit_ms / 8),
			    check_silence);
}

/* Returns what the kernel took, which may be nothing. */
static size_t transmit(struct tcp_link *self, struct iovec *parts, size_t count)
{
	int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
	ssize_t sent = count == 1 ? send(self->watch.fd, parts->iov_base, parts->iov_len, flags)
				  : sendmsg(self->watch.fd,
					    &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
					    flags);

	if (sent < 0 && errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM) {
		self->deaf = errno;
		shutdown(self->watch.fd, SHUT_RD);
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
	watch_change(loop_of(self), &self->watch, self->unsent ? POLLIN | POLLOUT : POLLIN);
	return sent > 0;
}

static ssize_t tcp_send(struct link *link, struct frame *frame, struct span payload)
{
	struct tcp_link *self = (struct tcp_link *)link;
	size_t sent = 0;

	if (self->unsent || self->deaf)
		return LINK_FULL;
	frame->length = (uint32_t)(payload.size = MIN(payload.size, TCP_FRAME_BYTES));

	/* Taken first: once part of the frame is out, there is no way back. */
	self->unsent_size = HEADER + payload.size;
	self->unsent = pool_take(self->tcp->net->pool, self->unsent_size);
	if (!self->unsent) {
		loss_collapse(self->tcp->net, CAUSE_SYSTEM, self->tcp->net->rank, ENOMEM);
		return LINK_FULL;
	}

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
	int outstanding = 0;

	ioctl(self->watch.fd, SIOCOUTQ, &outstanding);
	return self->deaf || (!self->unsent && outstanding == 0);
}

static void hand_over(struct tcp_link *self, const void *bytes, size_t size)
{
	struct frame piece = self->frame;

	piece.length = (uint32_t)size;
	self->frame.length -= piece.length;
	self->in_frame = self->frame.length > 0;
	self->frame.type = FRAME_DATA;
	self->frame.credit = 0;
	peer_receive(self->link.peer, &piece, bytes, NULL);
}

/* Hands over the next frame in the buffer, or what has come of it. False if it needs more. */
static bool parse(struct tcp_link *self)
{
	bool begins = !self->in_frame;

	if (begins) {
		if (self->end - self->start < HEADER)
			return false;
		memcpy(&self->frame, self->buffer + self->start, HEADER);
		self->start += HEADER;
		self->in_frame = true;
		if (!frame_is_data(&self->frame) && self->frame.length > NOTICE_PAYLOAD_MAX) {
			peer_broken(self->link.peer, LOSS_GARBAGE);
			return false;
		}
	}

	size_t size = MIN(self->end - self->start, self->frame.length);
	if (size < self->frame.length) {
		if (!frame_is_data(&self->frame))
			return false;
		size -= size % FRAME_CUT;
		if (!size && !begins)
			return false;
	}
	self->start += size;
	hand_over(self, self->buffer + self->start - size, size);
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
	size_t kept = self->end - self->start;
	struct span to = landing(self);
	ssize_t got;

	memmove(self->buffer, self->buffer + self->start, kept);
	self->start = 0;
	self->end = kept;
	if (to.size) {
		struct iovec parts[] = {
			{to.data + kept, to.size - kept},
			{self->buffer + kept, to.size == self->frame.length ? HEADER : 0}};

		got = recvmsg(self->watch.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
			      MSG_DONTWAIT);
	} else {
		size_t wanted = self->in_frame ? self->frame.length + HEADER : 0;

		wanted = MIN(MAX(wanted, TCP_FIRST_READ_BYTES), sizeof(self->buffer));
		got = recv(self->watch.fd, self->buffer + kept, wanted - kept, MSG_DONTWAIT);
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
	self->end += (size_t)got - landed;
	if (landed) {
		memcpy(to.data, self->buffer, kept);
		self->start = kept;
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
			self->paused = self->start < self->end;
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

static void on_ready(struct watch *watch, unsigned events)
{
	serve(OWNER(watch, struct tcp_link, watch), events);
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
	for (size_t i = 0; i < tcp->count; i++)
		tcp->polls[i] = (struct pollfd){tcp->links[i]->watch.fd,
						(short)tcp->links[i]->watch.events, 0};
	poll(tcp->polls, tcp->count, 0);
	for (size_t i = 0; i < tcp->count; i++)
		busy |= serve(tcp->links[i], (unsigned)tcp->polls[i].revents);
	return busy;
}

static bool tcp_arm(struct source *source, bool armed)
{
	struct tcp *tcp = (struct tcp *)source;

	for (size_t i = 0; armed && i < tcp->count; i++)
		if (tcp->links[i]->paused)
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
	watch_close(loop_of(self), &self->watch);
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

int tcp_link(struct net *net, int fd, struct link **link)
{
	static const struct link_class class = {
		.name = "tcp", .send = tcp_send, .flushed = tcp_flushed, .close = tcp_close};
	struct tcp_link *self = make_room(net) ? memory_alloc(sizeof(*self)) : NULL;

	if (!self)
		return ENOMEM;
	memset(self, 0, offsetof(struct tcp_link, buffer));
	self->link.class = &class;
	self->tcp = net->tcp;

	int code = watch_start(net->loop, &self->watch, fd, POLLIN, on_ready);
	if (code) {
		memory_free(self);
		return code;
	}
	socket_keep_alive(fd, net->settings.host_timeout_ms);
	net->tcp->links[net->tcp->count++] = self;
	*link = &self->link;
	return 0;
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
