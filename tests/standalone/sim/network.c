/* Connecting, delivering and hanging up, as Linux does them. In particular a socket that is closed
 * while bytes come to it resets the connection, and loses what it had yet to send. */
#include "tests/standalone/sim/network.h"

#include <string.h>

#define RETRANSMIT_TIME (924 * SECOND) /* with the default of tcp_retries2 */

static struct {
	struct socket *sockets;
	struct list listeners;
	int64_t cut_at;
} network;

void network_begin(void)
{
	network.sockets = NULL;
	network.cut_at = NEVER;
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

struct in_addr host_address(int host)
{
	return (struct in_addr){htonl((10U << 24) + 1 + (unsigned)host)};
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
	socket->latency = draw_scale(&sim.chance, sim.conditions.latency);
	socket->next = network.sockets;
	list_init(&socket->link);
	list_init(&socket->backlog);
	return network.sockets = socket;
}

static bool apart(const struct process *a, const struct process *b)
{
	return network.cut_at != NEVER && a->cut_off != b->cut_off;
}

int64_t socket_silence(const struct socket *socket)
{
	return socket->other && apart(socket->file.owner, socket->other->file.owner)
		       ? sim.now - network.cut_at
		       : -1;
}

size_t socket_outstanding(const struct socket *socket)
{
	return socket->other ? socket->other->in.written - socket->other->in.arrived : 0;
}

static void break_with(struct socket *socket, int error)
{
	if (socket->broken)
		return;
	socket->broken = true;
	socket->connecting = false;
	socket->error = error;
	file_stir(&socket->file);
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

static void deliver(struct timer *timer)
{
	struct socket *from = OWNER(timer, struct socket, delivery), *to = from->other;
	struct stream *stream = &to->in;
	size_t room = sim.conditions.socket_bytes - (stream->arrived - stream->read);
	size_t size = off_wire(from) - stream->arrived;

	size = MIN(size, room);

	if (from->broken || socket_silence(from) >= 0)
		return;
	if (from->resets) {
		break_with(to, to->at_end ? EPIPE : ECONNRESET);
		return;
	}
	if (to->reads_shut && to->writes_shut && stream->arrived < stream->written) {
		to->resets = true;
		deliver_later(to);
		return;
	}

	size_t part = from->local ? size : maybe_short(size);
	stream->arrived += part;
	to->at_end = from->writes_shut && stream->arrived == stream->written;
	if (part < size || from->due_count)
		deliver_later(from);
	file_stir(&to->file);
	file_stir(&from->file);
}

void socket_put(struct socket *socket, const void *bytes, size_t size)
{
	struct stream *stream = &socket->other->in;
	size_t kept = stream->written - stream->read;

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
	struct stream *stream = &socket->in;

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

void socket_shut(struct socket *socket)
{
	socket->listening = false;
	list_remove(&socket->link);
	while (!list_empty(&socket->backlog))
		hang_up(OWNER(list_pop(&socket->backlog), struct socket, link), true);
	hang_up(socket, socket->in.read < socket->in.arrived);
}

static struct socket *find_listener(const struct socket *like, const struct sockaddr_in *address)
{
	LIST_EACH(at, &network.listeners) {
		struct socket *listener = OWNER(at, struct socket, link);

		if (listener->name == like->name &&
		    listener->address.sin_port == address->sin_port &&
		    host_address(listener->file.owner->host).s_addr == address->sin_addr.s_addr)
			return listener;
	}
	return NULL;
}

int socket_start_listening(struct socket *socket)
{
	struct sockaddr_in own = socket->address;

	own.sin_addr = host_address(socket->file.owner->host);
	if (find_listener(socket, &own))
		return EADDRINUSE;
	socket->listening = true;
	list_append(&network.listeners, &socket->link);
	return 0;
}

static bool can_reach(const struct socket *socket)
{
	for (int rank = 0; network.cut_at != NEVER && rank < sim.size; rank++)
		if (host_address(sim.processes[rank].host).s_addr == socket->remote.sin_addr.s_addr)
			return !apart(socket->file.owner, &sim.processes[rank]);
	return true;
}

static void arrive(struct timer *timer)
{
	struct socket *socket = OWNER(timer, struct socket, delivery);

	if (!socket->connecting || !can_reach(socket))
		return;

	struct socket *listener = find_listener(socket, &socket->remote);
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

static void stop_retransmitting(struct timer *timer)
{
	break_with(OWNER(timer, struct socket, keepalive), ETIMEDOUT);
}

/* Keepalive gives up only on a connection with nothing outstanding. */
static void probe(struct timer *timer)
{
	struct socket *socket = OWNER(timer, struct socket, keepalive);
	int seconds = socket->keep_idle + socket->keep_interval * socket->keep_count;

	if (socket_outstanding(socket))
		sim_after(timer, RETRANSMIT_TIME, stop_retransmitting);
	else if (seconds && socket_silence(socket) >= seconds * SECOND)
		break_with(socket, ETIMEDOUT);
	else
		sim_after(timer, SECOND, probe);
}

void network_cut(void)
{
	network.cut_at = sim.now;
	for (struct socket *socket = network.sockets; socket; socket = socket->next)
		if (socket_silence(socket) >= 0)
			sim_after(&socket->keepalive, SECOND, probe);
}
