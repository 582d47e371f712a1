/* Listens for and accepts connections. If two ranks dial each other at once, the lower rank's dial
 * wins: it closes the incoming connection, and the higher rank abandons its own dial. */
#include "net/transport/connect/listener.h"

#include "net/socket/interfaces.h"
#include "net/transport/connect/connection.h"
#include "net/transport/connect/tuning.h"
#include "net/transport/tcp/tcp_link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16

struct entrance {
	struct listener *listener;
	int fd;
	bool local;
	struct watch watch;
	struct timer pause;
};

struct listener {
	struct net *net;
	struct entrance entrances[RAILS_MAX + 2]; /* 2 more: Unix and the other IP family */
	size_t entrance_count;
	struct list strangers; /* accepted connections, oldest first */
	size_t stranger_count;
};

static void stranger_free(struct connection *connection)
{
	list_remove(&connection->link);
	connection->net->listener->stranger_count--;
	connection_free(connection);
}

static void answer_rail(struct connection *connection, struct peer *peer)
{
	struct handshake *handshake = &connection->handshake;

	if (!tcp_rails(peer->link) || connection->local)
		return;
	watch_stop(connection->net->loop, &connection->watch);
	if (tcp_add_connection(peer->link, handshake->received.rail, handshake->socket, false))
		socket_close(handshake->socket);
	else if (handshake_send(handshake, ANSWER_WELCOME))
		shutdown(handshake->socket, SHUT_RDWR);
}

static void answer(struct connection *connection)
{
	struct net *net = connection->net;
	struct handshake *handshake = &connection->handshake;
	struct peer *peer = peer_of(net, handshake->received.rank);
	struct link *link;

	if (peer && peer->lost)
		handshake_send(handshake, ANSWER_LOST);
	if (!peer || peer->lost)
		return;
	if (handshake->received.rail) {
		answer_rail(connection, peer);
		return;
	}
	if (peer->state >= PEER_OPEN || (peer->state == PEER_DIALLING && net->rank < peer->rank))
		return;
	if (connection_link(connection, peer->rank, &link)) {
		if (connection->local)
			handshake_send(handshake, ANSWER_NO_SHM);
		close(handshake->socket);
	} else if (handshake_send(handshake, ANSWER_WELCOME)) {
		link->class->close(link);
	} else {
		peer_open(peer, link);
	}
}

static void on_stranger(struct watch *watch, unsigned events)
{
	struct connection *connection = OWNER(watch, struct connection, watch);
	int code = handshake_receive(&connection->handshake, false);

	(void)events;
	if (!code)
		answer(connection);
	if (code != EAGAIN)
		stranger_free(connection);
}

static void on_stranger_silent(struct timer *timer)
{
	stranger_free(OWNER(timer, struct connection, timer));
}

static void meet_stranger(struct entrance *entrance, int fd)
{
	struct listener *listener = entrance->listener;
	struct net *net = listener->net;
	struct connection *connection = connection_new(net, NULL, entrance->local);

	if (!connection) {
		close(fd);
		return;
	}
	if (listener->stranger_count >= STRANGERS_MAX)
		stranger_free(OWNER(listener->strangers.next, struct connection, link));
	list_append(&listener->strangers, &connection->link);
	listener->stranger_count++;
	timer_start(net->loop, &connection->timer, loop_now(net->loop) + STRANGER_TIME,
		    on_stranger_silent);
	if (connection_attach(connection, fd, &net->endpoints[net->rank], on_stranger) ||
	    handshake_send(&connection->handshake, ANSWER_NONE))
		stranger_free(connection);
}

static void on_entrance(struct watch *watch, unsigned events);

static void pause_entrance(struct entrance *entrance, void (*resume)(struct timer *))
{
	struct loop *loop = entrance->listener->net->loop;

	watch_stop(loop, &entrance->watch);
	timer_start(loop, &entrance->pause, loop_now(loop) + REDIAL_LONGEST, resume);
}

static void resume_entrance(struct timer *timer)
{
	struct entrance *entrance = OWNER(timer, struct entrance, pause);

	if (watch_start(entrance->listener->net->loop, &entrance->watch, entrance->fd, POLLIN,
			on_entrance))
		pause_entrance(entrance, resume_entrance);
}

static void on_entrance(struct watch *watch, unsigned events)
{
	struct entrance *entrance = OWNER(watch, struct entrance, watch);
	struct net *net = entrance->listener->net;

	(void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = socket_accept(entrance->fd);

		if (fd >= 0) {
			meet_stranger(entrance, fd);
		} else if (socket_stays_unaccepted(-fd)) {
			if (net->state == NET_LINKING) /* init needs this link */
				net_fail(net, -fd);
			pause_entrance(entrance, resume_entrance);
			return;
		} else {
			return;
		}
	}
}

/* Computes the host id. Ranks can pass each other a file if they share a kernel, a user and a
 * network namespace (for abstract sockets). A false match only costs one dial before TCP is
 * used. */
static void identify_host(struct endpoint *endpoint, bool shares_memory)
{
	char boot[64] = "";
	struct stat network = {0}, pids;
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool known = fd >= 0 && read(fd, boot, sizeof(boot) - 1) > 0;

	if (fd >= 0)
		close(fd);
	stat("/proc/thread-self/ns/net", &network);
	if (shares_memory)
		endpoint->host = hash_text(hash_mix(network.st_ino, geteuid()),
					   known ? boot : endpoint->hostname) |
				 1;
	if (known && stat("/proc/self/ns/pid", &pids) == 0)
		endpoint->pid_namespace = hash_text(pids.st_ino, boot) | 1;
}

static void add_entrance(struct listener *listener, int fd, bool local)
{
	listener->entrances[listener->entrance_count++] =
		(struct entrance){.listener = listener, .fd = fd, .local = local};
}

static int open_local(struct listener *listener, struct endpoint *endpoint)
{
	struct net *net = listener->net;
	int code = heap_open(&net->heap);
	int fd = code ? -code : local_socket(endpoint, true);

	if (fd < 0) {
		heap_close(&net->heap);
		return -fd;
	}
	add_entrance(listener, fd, true);
	return 0;
}

/* Listens on a free port of the allowed range, and stores it in `address`. Returns 0 or an
 * errno. */
static int listen_at(struct listener *listener, union address *address)
{
	struct port_range ports = listener->net->settings.ports;
	int fd;

	address_set_port(address, ports.first);
	do
		fd = socket_listen(address);
	while (fd == -EADDRINUSE && address_next_port(address, ports));
	if (fd >= 0)
		add_entrance(listener, fd, false);
	return fd < 0 ? -fd : 0;
}

/* Listens on both IPv4 and IPv6 where possible, for peers that have only one of them. */
static void open_other_family(struct listener *listener, struct endpoint *endpoint)
{
	union address other;

	if (!address_parse(&other, listener->net->settings.address, 0) &&
	    interface_other_family(&endpoint->tcp, &other) && listen_at(listener, &other) == 0)
		endpoint->tcp_other = other;
}

/* Rails with the same address share one listening socket. */
static tutti_status open_rail(struct listener *listener, unsigned rail, struct error *error)
{
	union address *rails = listener->net->rails;

	for (unsigned earlier = 0; earlier < rail; earlier++)
		if (address_is_same_host(&rails[earlier], &rails[rail])) {
			rails[rail] = rails[earlier];
			return TUTTI_OK;
		}

	int code = listen_at(listener, &rails[rail]);
	return code ? socket_listen_error(listener->net->settings.ports, code, &rails[rail], error)
		    : TUTTI_OK;
}

static tutti_status open_tcp(struct listener *listener, const union address *local,
			     struct endpoint *endpoint, struct error *error)
{
	struct net *net = listener->net;
	const struct interfaces *interfaces = &net->settings.interfaces;

	if (interfaces_find_rails(interfaces, local, net->rails, error) != TUTTI_OK)
		return error->status;
	for (unsigned rail = 0; rail < MAX(interfaces->count, 1); rail++)
		if (open_rail(listener, rail, error) != TUTTI_OK)
			return error->status;
	if (interfaces->count > 1 && !address_is_loopback(local))
		net->connected = interfaces_connected(interfaces);
	endpoint->tcp = net->rails[0];
	open_other_family(listener, endpoint);
	return TUTTI_OK;
}

tutti_status listener_open(struct net *net, const union address *local, struct endpoint *endpoint,
			   struct error *error)
{
	tutti_transport transport = net->settings.transport;
	struct listener *listener = net->listener = memory_zalloc(1, sizeof(*listener));

	if (!listener)
		return error_system(error, ENOMEM, "init failed");
	listener->net = net;
	list_init(&listener->strangers);

	int code = transport == TUTTI_TRANSPORT_TCP ? 0 : open_local(listener, endpoint);
	identify_host(endpoint, transport != TUTTI_TRANSPORT_TCP && !code);
	if (transport == TUTTI_TRANSPORT_SHM && code)
		return error_system(error, code,
				    "TUTTI_TRANSPORT is shm, and there is no shared memory");
	return transport == TUTTI_TRANSPORT_SHM ? TUTTI_OK
						: open_tcp(listener, local, endpoint, error);
}

int listener_admit(struct listener *listener)
{
	int code = 0;

	for (size_t i = 0; i < listener->entrance_count && !code; i++) {
		struct entrance *at = &listener->entrances[i];

		code = watch_start(listener->net->loop, &at->watch, at->fd, POLLIN, on_entrance);
	}
	return code;
}

void listener_shut(struct net *net)
{
	struct listener *listener = net->listener;

	if (!listener)
		return;
	while (listener->entrance_count) {
		struct entrance *at = &listener->entrances[--listener->entrance_count];

		timer_stop(listener->net->loop, &at->pause);
		watch_stop(listener->net->loop, &at->watch);
		socket_close(at->fd);
	}
	LIST_EACH(at, &listener->strangers)
		stranger_free(OWNER(at, struct connection, link));
}
