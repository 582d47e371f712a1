/* Opens, polls and closes TCP links. */
#include "net/transport/tcp/tcp_link.h"

#include "net/transport/tcp/tcp.h"

#include <errno.h>

#define TCP_DIRECT_LINKS 2 /* up to this many links are read without poll(): saves 5% at 8 B */
#define LIVENESS_LINKS 64  /* past this many, new TCP links get no liveness connection */

static bool serve(struct tcp_link *self, unsigned events)
{
	bool busy = false;

	self->streak = 0;
	if (UNLIKELY(self->ended))
		return false;
	if (self->link.peer && self->unsent && (self->batching || events & ~POLLIN)) {
		busy = tcp_send_unsent(self);
		if (!self->unsent)
			peer_flush(self->link.peer);
	}
	if (self->link.peer && (self->paused || events & ~POLLOUT))
		busy |= tcp_receive(self);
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
		if (!tcp->links[i]->ended && (tcp->links[i]->paused || tcp->links[i]->batching ||
					      !rails_are_watched(&tcp->links[i]->rails)))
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
	liveness_close(&self->liveness);
	tcp_drop_unsent(self);
	memory_free(self);
}

static void tcp_disown(struct link *link)
{
	liveness_disown(&((struct tcp_link *)link)->liveness);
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
					    .post = tcp_post,
					    .flushed = tcp_flushed,
					    .close = tcp_close,
					    .position = tcp_position,
					    .delivered = tcp_delivered,
					    .disown = tcp_disown};

int tcp_link(struct net *net, int fd, struct link **link)
{
	struct tcp_link *self = make_room(net) ? memory_zalloc(1, sizeof(*self)) : NULL;

	if (!self)
		return ENOMEM;
	self->link.class = &tcp_class;
	self->link.opening = true;
	self->tcp = net->tcp;
	self->liveness = (struct liveness){.net = net, .link = &self->link};
	self->rails =
		(struct rails){.net = net, .link = &self->link, .ready = on_ready, .usable = 1};

	int code = rails_add(&self->rails, 0, fd, false);
	if (code) {
		memory_free(self);
		return code;
	}
	net->tcp->links[net->tcp->count++] = self;
	*link = &self->link;
	return 0;
}

void tcp_send_batches(struct net *net)
{
	struct tcp *tcp = net->tcp;

	for (size_t i = 0; tcp && i < tcp->count; i++)
		if (tcp->links[i]->batching)
			tcp_send_unsent(tcp->links[i]);
}

struct rails *tcp_rails(struct link *link)
{
	return link && link->class == &tcp_class ? &((struct tcp_link *)link)->rails : NULL;
}

bool tcp_wants_liveness(const struct net *net)
{
	return net->state == NET_LINKING || net->tcp->count <= LIVENESS_LINKS;
}

int tcp_add_connection(struct link *link, unsigned rail, int fd, bool dialled)
{
	struct tcp_link *self = (struct tcp_link *)link;

	if (self->ended)
		return EPIPE;
	return rail == LIVENESS_RAIL ? liveness_adopt(&self->liveness, fd, dialled)
				     : rails_add(&self->rails, rail, fd, dialled);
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
