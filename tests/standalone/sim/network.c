/* Connecting, delivering and hanging up, as Linux does them. In particular a socket that is closed
 * while bytes come to it resets the connection, and loses what it had yet to send. */
#include "tests/standalone/sim/network.h"

#include "tests/standalone/sim/outages.h"

#include <string.h>

#define RETRANSMIT_TIME (924 * SECOND) /* with the default of tcp_retries2 */

static struct {
	struct socket *sockets;
	struct list listeners;
} network;

void network_begin(void)
{
	network.sockets = NULL;
	outages_begin();
	list_init(&network.listeners);
}

void network_end(void)
{
	for (struct socket *socket; (socket = network.sockets);) {
		network.sockets = socket->next;
		sim_free(socket->in.bytes);
		sim_free(socket);
	}
}

struct in_addr host_address(int host, int number)
{
	return (struct in_addr){htonl((10U << 24) + ((unsigned)number << 16) + 1 + (unsigned)host)};
}

int network_of(struct in_addr address)
{
	return (int)(ntohl(address.s_addr) >> 16 & 255);
}

static int host_of(struct in_addr address)
{
	return (int)(ntohl(address.s_addr) & 65535) - 1;
}

size_t maybe_short(size_t size)
{
	return size && one_in(&sim.chance, sim.conditions.short_every)
		       ? (size_t)draw_scale(&sim.chance, (int64_t)size)
		       : size;
}

struct socket *socket_new(struct process *owner, bool local)
{
	struct socket *socket = sim_alloc(sizeof(*socket));

	socket->file.owner = owner;
	socket->local = local;
	socket->silent_since = NEVER;
	socket->latency = draw_scale(&sim.chance, sim.conditions.latency);
	socket->next = network.sockets;
	list_init(&socket->link);
	list_init(&socket->backlog);
	return network.sockets = socket;
}

/* What becomes of a packet that the socket sends. */
static enum passage passage_from(const struct socket *socket)
{
	struct in_addr to = socket->remote.sin_addr;
	enum passage passage = passage_of(socket->file.owner->host, host_of(to), network_of(to));

	return passage == REJECTED && socket->other && !socket->is_link ? PASSES : passage;
}

int64_t socket_cut_time(const struct socket *socket)
{
	return socket->silent_since == NEVER ? -1 : sim.now - socket->silent_since;
}

size_t socket_outstanding(const struct socket *socket)
{
	return socket->other ? socket->other->in.written - socket->other->in.acknowledged : 0;
}

static void probe(struct timer *timer);

static void break_with(struct socket *socket, int error)
{
	if (socket->broken)
		return;
	socket->broken = true;
	socket->connecting = false;
	socket->error = error;
	file_stir(&socket->file);
	if (socket->other && !socket->local && !socket->other->keepalive.from)
		sim_after(&socket->other->keepalive, SECOND, probe);
}

static void deliver(struct timer *timer);

static void deliver_later(struct socket *socket)
{
	if (socket->local)
		deliver(&socket->delivery);
	else if (!socket->delivery.from && sim.conditions.byte_ps)
		sim_after(&socket->delivery,
			  socket->due_count ? MAX(socket->due[0].at - sim.now, 0) : 0, deliver);
	else if (!socket->delivery.from)
		sim_after(&socket->delivery,
			  1 + (int64_t)draw(&sim.chance, (uint64_t)socket->latency), deliver);
}

/* A process's sockets share its wire, in the order of their writes. */
static void take_wire(struct socket *socket, size_t size)
{
	int64_t *free_at = &socket->file.owner->wire_free_at;

	*free_at = MAX(*free_at, sim.now) + (int64_t)size * sim.conditions.byte_ps / 1000;
	socket->due_count += socket->due_count < LENGTH(socket->due);
	socket->due[socket->due_count - 1].written = socket->other->in.written;
	socket->due[socket->due_count - 1].at = *free_at + sim.conditions.latency;
}

/* How far the bytes that it has written have come. */
static size_t off_wire(struct socket *socket)
{
	size_t end = socket->other->in.arrived;

	while (socket->due_count && socket->due[0].at <= sim.now) {
		end = socket->due[0].written;
		memmove(socket->due, socket->due + 1, --socket->due_count * sizeof(socket->due[0]));
	}
	return socket->due_count ? end : socket->other->in.written;
}

/* A flipped bit may be anywhere in the bytes that have just arrived. Only traffic between hosts is
 * protected from that. A reset may reach either end or both. */
static void suffer_accidents(struct socket *from, struct socket *to, size_t arrived)
{
	int sender = from->file.owner->rank, receiver = to->file.owner->rank;
	struct inbox *stream = &to->in;

	if (arrived && from->file.owner->host != to->file.owner->host && accident_flips()) {
		size_t at = stream->arrived - 1 - draw(&sim.chance, arrived);

		trace("a bit flips in byte %zu from rank %d to rank %d", at, sender, receiver);
		((uint8_t *)stream->bytes)[at - stream->first] ^= 1U << draw(&sim.chance, 8);
	}
	if (accident_resets()) {
		uint64_t ends = 1 + draw(&sim.chance, 3);

		trace("a connection from rank %d to rank %d is reset after byte %zu, at ends %d",
		      sender, receiver, stream->arrived, (int)ends);
		if (ends & 1)
			break_with(from, ECONNRESET);
		if (ends & 2)
			break_with(to, ECONNRESET);
	}
}

static void deliver(struct timer *timer)
{
	struct socket *from = OWNER(timer, struct socket, delivery), *to = from->other;
	struct inbox *stream = &to->in;
	size_t room = sim.conditions.socket_bytes - (stream->arrived - stream->read);
	size_t size = off_wire(from) - stream->arrived;

	size = MIN(size, room);

	if (from->broken)
		return;
	if (passage_from(from) != PASSES) { /* a reset is not sent again */
		if (from->resets || (passage_from(from) == REJECTED && (size || from->writes_shut)))
			break_with(from, ECONNRESET);
		return;
	}
	if (from->resets) {
		break_with(to, to->at_end ? EPIPE : ECONNRESET);
		return;
	}
	if (to->broken) {
		if (stream->arrived < stream->written && passage_from(to) != DROPPED)
			break_with(from, ECONNRESET);
		return;
	}
	if (to->reads_shut && to->writes_shut && stream->arrived < stream->written) {
		to->resets = true;
		deliver_later(to);
		return;
	}

	size_t part = from->local ? size : maybe_short(size);
	stream->arrived += part;
	if (passage_from(to) != DROPPED)
		stream->acknowledged = stream->arrived;
	to->at_end = from->writes_shut && stream->arrived == stream->written;
	if (part < size || from->due_count)
		deliver_later(from);
	file_stir(&to->file);
	file_stir(&from->file);
	if (from->is_link)
		suffer_accidents(from, to, part);
}

void socket_put(struct socket *socket, const void *bytes, size_t size)
{
	struct inbox *stream = &socket->other->in;
	size_t kept = stream->written - stream->read;

	if (!stream->written && !socket->local && size >= 8 && memcmp(bytes, "tut-link", 8) == 0)
		socket->is_link = socket->other->is_link = true;
	if (stream->written - stream->first + size > stream->capacity) {
		char *larger = sim_alloc(stream->capacity = 2 * kept + size);

		if (kept)
			memcpy(larger, stream->bytes + (stream->read - stream->first), kept);
		sim_free(stream->bytes);
		stream->bytes = larger;
		stream->first = stream->read;
	}
	memcpy(stream->bytes + (stream->written - stream->first), bytes, size);
	stream->written += size;
	if (sim.conditions.byte_ps)
		take_wire(socket, size);
	deliver_later(socket);
}

void socket_get(struct socket *socket, void *bytes, size_t size)
{
	struct inbox *stream = &socket->in;

	memcpy(bytes, stream->bytes + (stream->read - stream->first), size);
	stream->read += size;
	if (stream->read == stream->written) {
		sim_free(stream->bytes);
		stream->bytes = NULL;
		stream->capacity = 0;
		stream->first = stream->read;
	} else if (stream->arrived < stream->written) {
		deliver_later(socket->other);
	}
}

static void hang_up(struct socket *socket, bool resets)
{
	socket->reads_shut = socket->writes_shut = true;
	socket->resets |= resets;
	socket->connecting = false;
	if (socket->other) {
		deliver_later(socket);
		if (socket->in.arrived < socket->in.written)
			deliver_later(socket->other);
	}
}

void socket_shut_writes(struct socket *socket)
{
	socket->writes_shut = true;
	deliver_later(socket);
}

void socket_shut(struct socket *socket)
{
	socket->listening = false;
	list_remove(&socket->link);
	while (!list_empty(&socket->backlog))
		hang_up(OWNER(list_pop(&socket->backlog), struct socket, link), true);
	hang_up(socket, socket->resets_on_close || socket->in.read < socket->in.arrived);
}

/* Of several that share a port, any one may be found. */
static struct socket *find_listener(const struct socket *like, const struct sockaddr_in *address)
{
	struct socket *found = NULL;
	uint64_t count = 0;

	LIST_EACH(at, &network.listeners) {
		struct socket *listener = OWNER(at, struct socket, link);

		if (listener->name == like->name &&
		    listener->address.sin_port == address->sin_port &&
		    listener->file.owner->host == host_of(address->sin_addr) &&
		    network_of(listener->address.sin_addr) == network_of(address->sin_addr) &&
		    (++count == 1 || one_in(&sim.chance, count)))
			found = listener;
	}
	return found;
}

int socket_start_listening(struct socket *socket)
{
	struct sockaddr_in own = socket->address;

	own.sin_addr = host_address(socket->file.owner->host, network_of(own.sin_addr));

	const struct socket *other = find_listener(socket, &own);
	if (other && !(other->shares_port && socket->shares_port))
		return EADDRINUSE;
	socket->listening = true;
	list_append(&network.listeners, &socket->link);
	return 0;
}

static void arrive(struct timer *timer)
{
	struct socket *socket = OWNER(timer, struct socket, delivery);
	struct in_addr to = socket->remote.sin_addr;

	if (!socket->connecting)
		return;
	if (passage_from(socket) == DROPPED ||
	    passage_of(host_of(to), socket->file.owner->host, network_of(to)) == DROPPED) {
		sim_after(timer, SECOND, arrive);
		return;
	}

	struct socket *listener =
		passage_from(socket) == REJECTED ? NULL : find_listener(socket, &socket->remote);
	if (!listener) {
		break_with(socket, ECONNREFUSED);
		return;
	}

	struct socket *accepted = socket->other = socket_new(listener->file.owner, socket->local);
	accepted->other = socket;
	accepted->address = socket->remote;
	accepted->remote = socket->address;
	accepted->connected = socket->connected = true;
	socket->connecting = false;
	list_append(&listener->backlog, &accepted->link);
	file_stir(&listener->file);
	file_stir(&socket->file);
}

int socket_dial(struct socket *socket)
{
	socket->connecting = true;
	if (socket->local) {
		arrive(&socket->delivery);
		return socket->error;
	}
	sim_after(&socket->delivery, socket->latency, arrive);
	return EINPROGRESS;
}

/* Keepalive gives up only on a connection with nothing outstanding. It also finds that the other
 * end has been reset. */
static void probe(struct timer *timer)
{
	struct socket *socket = OWNER(timer, struct socket, keepalive);
	int seconds = socket->keep_idle + socket->keep_interval * socket->keep_count;
	int64_t silence = socket_cut_time(socket);

	if (socket->broken || socket->writes_shut)
		return;
	if (silence < 0) {
		if (socket->other->broken && seconds)
			break_with(socket, ECONNRESET);
	} else if (socket_outstanding(socket) ? silence >= RETRANSMIT_TIME
					      : seconds && silence >= seconds * SECOND) {
		break_with(socket, ETIMEDOUT);
	} else {
		sim_after(timer, SECOND, probe);
	}
}

void network_changed(void)
{
	for (struct socket *socket = network.sockets; socket; socket = socket->next) {
		if (!socket->other || socket->local || socket->broken)
			continue;
		if (passage_from(socket) == DROPPED || passage_from(socket->other) == DROPPED) {
			socket->silent_since = MIN(socket->silent_since, sim.now);
			sim_after(&socket->keepalive, SECOND, probe);
		} else {
			socket->silent_since = NEVER;
			deliver_later(socket);
		}
	}
}
