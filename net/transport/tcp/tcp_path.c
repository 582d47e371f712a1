/* Fits a TCP link to its path. A long one gets a larger window and more connections, and the layers
 * above learn how much data to keep in flight. */
#include "net/transport/tcp/tcp.h"

unsigned tcp_networks(const struct tcp_link *self)
{
	unsigned count = 1;

	while (count < RAILS_MAX && address_can_be_shared(&self->addresses[count]) &&
	       self->tcp->net->rails[count].any.sa_family != AF_UNSPEC)
		count++;
	return count;
}

struct link_path tcp_path(const struct link *link)
{
	const struct tcp_link *self = (const struct tcp_link *)link;
	const struct rail *first = self->rails.all[self->rails.first];

	return (struct link_path){first ? path_round_trip(first->stream.fd) : 0,
				  self->path.bandwidth_delay};
}

/* Every network gets as many connections as the others, as far as there are rails for them. */
static void add_connections(struct tcp_link *self)
{
	struct peer *peer = self->link.peer;
	unsigned networks = tcp_networks(self);
	unsigned each = (path_connections(&self->path) + networks - 1) / networks;
	unsigned wanted = MIN(each * networks, RAILS_MAX);

	if (wanted <= MAX(self->connections_wanted, networks))
		return;
	self->connections_wanted = wanted;
	if (self->dialled && self->state == TCP_UP && !peer->dial)
		transport_to(peer->net, peer->rank)->dial(peer);
}

void tcp_follow_path(struct tcp_link *self)
{
	struct tcp *tcp = self->tcp;
	size_t before = self->path.bandwidth_delay, count = 0;
	int64_t now = loop_now(loop_of(self));
	int fds[RAILS_MAX];

	if (now < self->path.until)
		return;
	for (unsigned i = 0; i < RAILS_MAX; i++) { /* the oldest first, for its round trip */
		const struct rail *rail = self->rails.all[(self->rails.first + i) % RAILS_MAX];

		if (rail)
			fds[count++] = rail->stream.fd;
	}
	path_sample(&self->path, fds, count, now, self->queue.start + self->received);
	tcp->net->bandwidth_delay = 0;
	for (size_t i = 0; i < tcp->count; i++)
		tcp->net->bandwidth_delay =
			MAX(tcp->net->bandwidth_delay, tcp->links[i]->path.bandwidth_delay);
	if (MAX(before, self->path.bandwidth_delay) < LONG_PATH_BYTES)
		return;
	self->rails.long_path = true;
	self->long_window =
		MIN(WINDOW_ROUND_TRIPS * self->path.bandwidth_delay, WINDOW_LONG_PATH_BYTES);
	for (size_t i = 0; i < count; i++)
		path_limit_backlog(&self->path, fds[i]);
	add_connections(self);
}
