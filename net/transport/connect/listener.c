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

static void on_hello(struct watch *watch, unsigned events)
{
	struct connection *connection = OWNER(watch, struct connection, watch);
	int code = handshake_receive(&connection->handshake, false);

	(void)events;
	if (!code)
		answer(connection);
	if (code != EAGAIN)
		connection_free(connection);
}

static void on_accept(struct acceptor *acceptor, int fd, int from)
{
	struct listener *listener = OWNER(acceptor, struct listener, acceptor);
	struct net *net = listener->net;
	struct connection *connection = connection_new(net, NULL, from == listener->unix_fd);

	if (!connection) {
		close(fd);
		return;
	}
	acceptor_track(acceptor, &connection->accepted);
	if (connection_attach(connection, fd, &net->endpoints[net->rank], on_hello) ||
	    handshake_send(&connection->handshake, ANSWER_NONE))
		connection_free(connection);
}

static void on_drop(struct accepted *accepted)
{
	connection_free(OWNER(accepted, struct connection, accepted));
}

static void on_paused(struct acceptor *acceptor, int code)
{
	struct net *net = OWNER(acceptor, struct listener, acceptor)->net;

	if (net->state == NET_LINKING) /* init needs this link */
		net_fail(net, code);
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

static int open_local(struct listener *listener, struct endpoint *endpoint)
{
	struct heap *heap = &listener->net->heap;
	int code = heap_open(heap);

	if (!code)
		code = acceptor_add(&listener->acceptor,
				    listener->unix_fd = local_socket(endpoint, true));
	if (code)
		heap_close(heap);
	return code;
}

/* Listens on a free port of the allowed range, and stores it in `address`. Returns 0 or an
 * errno. */
static int listen_at(struct listener *listener, union address *address)
{
	return acceptor_add(&listener->acceptor,
			    socket_listen_within(address, listener->net->settings.ports));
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
	static const struct acceptor_class class = {on_accept, on_drop, on_paused, REDIAL_LONGEST,
						    .batch = ACCEPTS_PER_TURN};
	tutti_transport transport = net->settings.transport;
	struct listener *listener = net->listener = memory_zalloc(1, sizeof(*listener));

	if (!listener)
		return error_system(error, ENOMEM, "init failed");
	listener->net = net;
	listener->unix_fd = -1;
	acceptor_init(&listener->acceptor, &class, net->loop, HANDSHAKES_MAX);

	int code = transport == TUTTI_TRANSPORT_TCP ? 0 : open_local(listener, endpoint);
	identify_host(endpoint, transport != TUTTI_TRANSPORT_TCP && !code);
	if (transport == TUTTI_TRANSPORT_SHM && code)
		return error_system(error, code,
				    "TUTTI_TRANSPORT is shm, and there is no shared memory");
	return transport == TUTTI_TRANSPORT_SHM ? TUTTI_OK
						: open_tcp(listener, local, endpoint, error);
}
