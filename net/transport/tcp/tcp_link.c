/* Opens, resumes, polls and closes TCP links. */
#include "net/transport/tcp/tcp_link.h"

#include <errno.h>

#define TCP_DIRECT_LINKS 2 /* up to this many links are read without poll(): saves 5% at 8 B */
#define LIVENESS_LINKS 64  /* past this many, new TCP links get no liveness connection */

static bool can_ack(const struct tcp_link *self)
{
	return self->state == TCP_UP && !tcp_has_unsent(self);
}

static bool keeps_sends(const struct tcp_link *self)
{
	return self->reported < self->ticket && self->link.peer;
}

static bool serve(struct tcp_link *self, unsigned events)
{
	bool busy = false;

	self->streak = 0;
	if (UNLIKELY(!self->link.peer || self->state == TCP_DOWN))
		return keeps_sends(self) && tcp_return_payloads(self, true);
	if (self->batching || (self->rails.wants_room && events & ~POLLIN))
		busy = tcp_send_queued(self);
	if (self->refused && tcp_has_room(self)) {
		self->refused = false;
		busy |= peer_flush(self->link.peer);
	}
	if (UNLIKELY(self->ack_due) && can_ack(self))
		tcp_send_ack(self);
	if (self->link.peer && (events & ~POLLOUT || tcp_has_input(self)))
		busy |= tcp_receive(self);
	if (keeps_sends(self))
		busy |= tcp_return_payloads(self, !busy);
	return busy;
}

/* Whether `serve` has work that no event of a socket will announce. */
static bool has_work(const struct tcp_link *self)
{
	if (keeps_sends(self))
		return true;
	return self->link.peer && self->state != TCP_DOWN &&
	       (self->batching || tcp_has_input(self) || !rails_are_watched(&self->rails) ||
		(self->refused && tcp_has_room(self)) || (self->ack_due && can_ack(self)));
}

static void on_ready(struct rails *rails, unsigned events)
{
	serve(OWNER(rails, struct tcp_link, rails), events);
}

static void on_rail_failed(struct rail *rail, int code)
{
	tcp_fail(OWNER(rail->rails, struct tcp_link, rails), rail->number, rail->stream.fd, code);
}

/* After a FIN, a session that still runs ends by itself, once the peer's last frames are read. */
static void on_liveness_ended(struct liveness *liveness, int code)
{
	struct tcp_link *self = OWNER(liveness, struct tcp_link, liveness);

	self->fin_at = self->queue.end;
	if (code)
		tcp_fail(self, liveness->rail, liveness->watch.fd, code);
	else if (self->state == TCP_DOWN && self->link.peer)
		tcp_end_session(self);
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
		const struct rail *in = tcp->links[i]->rails.in;

		tcp->polls[i] = (struct pollfd){.fd = -1};
		if (tcp->links[i]->state != TCP_DOWN)
			tcp->polls[i] = (struct pollfd){in->stream.fd,
							(short)(in->watch.events | POLLIN), 0};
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
		if (has_work(tcp->links[i]))
			return false;
	return true;
}

static void set_window(struct tcp *tcp)
{
	size_t share = RESEND_BYTES / MAX(tcp->count, 1);

	tcp->window = MIN(MAX(share, WINDOW_LEAST_BYTES), WINDOW_MOST_BYTES);
}

static void tcp_close(struct link *link)
{
	struct tcp_link *self = (struct tcp_link *)link;
	struct tcp *tcp = self->tcp;

	if (self->owes_ack && can_ack(self)) /* a peer that has said goodbye waits for it */
		tcp_send_ack(self);
	for (size_t i = 0; i < tcp->count; i++)
		if (tcp->links[i] == self)
			tcp->links[i] = tcp->links[--tcp->count];
	set_window(tcp);
	timer_stop(loop_of(self), &self->watchdog);
	timer_stop(loop_of(self), &self->ack_timer);
	rails_close(&self->rails);
	liveness_close(&self->liveness);
	resend_release(&self->queue, self->queue.end);
	memory_free(self);
}

static void tcp_disown(struct link *link)
{
	liveness_disown(&((struct tcp_link *)link)->liveness);
}

static void tcp_count(const struct link *link, tutti_link_counters *counters)
{
	const struct tcp_link *self = (const struct tcp_link *)link;

	counters->connections = __builtin_popcount(self->rails.usable);
	counters->reconnections = self->reconnections;
	counters->unacknowledged_bytes = resend_size(&self->queue);
	counters->encrypted = self->encrypted;
	counters->encryption_ns = self->rails.encryption_ns;
}

static bool make_room(struct net *net)
{
	if (!net->tcp && (net->tcp = memory_zalloc(1, sizeof(*net->tcp)))) {
		net->tcp->source = (struct source){.poll = tcp_poll, .arm = tcp_arm};
		net->tcp->net = net;
		list_append(&net->loop->sources, &net->tcp->source.link);
	}

	struct tcp *tcp = net->tcp;
	if (!tcp)
		return false;

	struct tcp_link **links =
		memory_resize(tcp->links, (tcp->count + 1) * sizeof(struct tcp_link *));
	struct pollfd *polls = memory_resize(tcp->polls, (tcp->count + 1) * sizeof(*polls));
	tcp->links = links ? links : tcp->links;
	tcp->polls = polls ? polls : tcp->polls;
	return links && polls;
}

static const struct link_class tcp_class = {.name = "tcp",
					    .borrow_bytes = TCP_BORROW_BYTES,
					    .post = tcp_post,
					    .cancel = tcp_cancel,
					    .settle = tcp_settle,
					    .flushed = tcp_flushed,
					    .stalled = tcp_stalled,
					    .close = tcp_close,
					    .position = tcp_position,
					    .delivered = tcp_delivered,
					    .disown = tcp_disown,
					    .path = tcp_path,
					    .count = tcp_count};

struct tcp_link *tcp_link_new(struct net *net)
{
	struct tcp_link *self = make_room(net) ? memory_zalloc(1, sizeof(*self)) : NULL;

	if (!self)
		return NULL;
	self->link.class = &tcp_class;
	self->link.opening = true;
	self->tcp = net->tcp;
	resend_init(&self->queue, net->pool);
	self->liveness =
		(struct liveness){.net = net, .link = &self->link, .ended = on_liveness_ended};
	self->rails = (struct rails){.net = net, .ready = on_ready, .failed = on_rail_failed};
	net->tcp->links[net->tcp->count++] = self;
	set_window(net->tcp);
	return self;
}

struct tcp_link *tcp_link_of(struct link *link)
{
	return link && (link->class == &tcp_class || link->class->base == &tcp_class)
		       ? (struct tcp_link *)link
		       : NULL;
}

struct resumption tcp_resumption(const struct tcp_link *self)
{
	if (!self)
		return (struct resumption){0};
	return (struct resumption){
		.received = self->received,
		.accepted = self->queue.end,
		.session = self->session,
		.liveness = self->liveness.state == LIVENESS_OPEN ? self->liveness.rail + 1 : 0};
}

bool tcp_can_resume(const struct tcp_link *self, const struct resumption *theirs)
{
	if (!self)
		return theirs->received == 0;
	return theirs->received >= self->queue.start && theirs->received <= self->queue.end &&
	       theirs->accepted >= self->received;
}

/* The liveness connection outlasts a session if both ends still have it, on a network that works.
 */
int tcp_resume(struct tcp_link *self, struct byte_stream stream, unsigned rail,
	       const struct resumption *ours, const struct resumption *theirs, bool dialled)
{
	int code = rails_add(&self->rails, rail, stream, false, self->queue.end);

	if (code)
		return code;
	if (ours->liveness != rail + 1 || theirs->liveness != rail + 1)
		liveness_reset(&self->liveness);
	self->state = TCP_UP;
	self->reconnections += self->session != 0;
	self->session = dialled ? theirs->session : ours->session;
	self->dialled = self->confirmed = dialled;
	self->ack_due |= dialled && self->reconnections; /* which confirms the session */
	self->encrypted = stream.tls;
	self->resumed_at = self->queue.end;
	self->peer_resumed_at = theirs->accepted;
	self->sent = theirs->received;
	resend_release(&self->queue, self->sent);
	tcp_start_watchdog(self); /* the last hello may be on its way */
	tcp_send_queued(self);
	if (self->liveness.state == LIVENESS_BROKEN) /* since it was offered */
		tcp_fail(self, rail, stream.fd, ECONNRESET);
	return 0;
}

bool tcp_wants_liveness(const struct tcp_link *self)
{
	const struct tcp *tcp = self->tcp;

	return self->liveness.state == LIVENESS_ABSENT && !self->liveness.disowned &&
	       (!self->link.opening || tcp->net->state == NET_LINKING ||
		(self->link.peer && self->link.peer->is_neighbour) || tcp->count <= LIVENESS_LINKS);
}

void tcp_send_batches(struct net *net)
{
	struct tcp *tcp = net->tcp;

	for (size_t i = 0; tcp && i < tcp->count; i++)
		if (tcp->links[i]->batching)
			tcp_send_queued(tcp->links[i]);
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
