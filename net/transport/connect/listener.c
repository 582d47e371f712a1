/* The default transport's table and its listener. A link opens by a handshake on a socket, which
 * then either carries the frames (tcp/) or hands over shared memory for them (shm/).
 *
 * If two ranks dial each other at once, the lower rank's dial wins: it turns the incoming
 * connection down, and the higher rank abandons its own dial. Over TCP that holds only once the
 * lower rank has sent its hello, because its dial may be on a path that no longer works. */
#include "net/fault/suspicion.h"
#include "net/socket/interfaces.h"
#include "net/transport/connect/connection.h"
#include "net/transport/connect/dial.h"
#include "net/transport/shm/shm_link.h"
#include "net/transport/tcp/tcp_link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16

struct listener {
	struct net *net;
	struct acceptor acceptor; /* started once the endpoints are known */
	int unix_fd;              /* the listening Unix socket; negative if there is none */
};

static void answer_local(struct connection *connection, struct peer *peer)
{
	struct link *link;

	if (peer->link ||
	    (peer->state == PEER_DIALLING &&
	     net_precedes(peer->net, peer->net->rank, peer->rank)) ||
	    connection_share_memory(connection, peer->rank, &link))
		return;
	if (handshake_send(&connection->handshake, ANSWER_WELCOME))
		link->class->close(link);
	else
		peer_open(peer, link);
}

/* Whether a hello comes from a dial that the peer has abandoned for one of this rank's. */
static bool is_stale(const struct tcp_link *link, const struct resumption *theirs)
{
	return !tcp_can_resume(link, theirs) ||
	       (link && link->state == TCP_UP && link->dialled && theirs->session < link->session);
}

static void answer_session(struct connection *connection, struct peer *peer)
{
	struct handshake *handshake = &connection->handshake;
	const struct hello *hello = &handshake->received;
	struct tcp_link *link = tcp_link_of(peer->link);
	bool is_outranked = net_precedes(peer->net, peer->net->rank, peer->rank) &&
			    (peer->answer_due || (peer->dial && peer->dial->local && !peer->link));

	if ((peer->link && !link) || is_stale(link, &hello->resumption))
		return;
	if (is_outranked) { /* however long the winning dial takes, both ranks are alive */
		suspicion_clear(peer);
		handshake_send(handshake, ANSWER_OUTRANKED);
		return;
	}
	if (link && link->state != TCP_DOWN) { /* the peer has seen a failure first */
		tcp_fail(link, hello->rail, handshake->stream.fd, ECONNRESET);
		tcp_end_session(link);
	}
	if (peer->state == PEER_ENDED)
		return;
	handshake->resumption = tcp_resumption(link);
	handshake->resumption.session =
		MAX(handshake->resumption.session, hello->resumption.session) + 1;
	if (handshake_send(handshake, ANSWER_WELCOME) == 0)
		connection_start_session(connection, peer, hello->rail);
}

/* Once the welcome is out, the peer may rely on the connection, so the session cannot do without
 * it. */
static void answer_addition(struct connection *connection, struct peer *peer)
{
	const struct hello *hello = &connection->handshake.received;
	struct tcp_link *link = tcp_link_of(peer->link);
	int code = 0;

	if (link && link->state == TCP_UP && !link->dialled &&
	    link->session == hello->resumption.session &&
	    (hello->role == ROLE_RAIL ? !rails_usable(&link->rails, hello->rail)
				      : liveness_can_adopt(&link->liveness)) &&
	    handshake_send(&connection->handshake, ANSWER_WELCOME) == 0)
		code = connection_add(connection, peer, hello->role, hello->rail);
	if (code) {
		tcp_fail(link, hello->rail, -1, code);
		tcp_end_session(link);
	}
}

/* The answer for a peer that is to have no link, or ANSWER_NONE. */
static enum answer refusal_for(const struct peer *peer)
{
	if (peer->lost)
		return peer->lost_alone ? ANSWER_LOST_ALONE : ANSWER_LOST;
	if (peer->cause == CAUSE_FINALIZED ||
	    (peer->state != PEER_OPEN && peer->state != PEER_DIALLING &&
	     peer->net->state > NET_RUNNING))
		return ANSWER_GOODBYE;
	return peer->state == PEER_ENDED ? ANSWER_LOST_ALONE : ANSWER_NONE;
}

static void answer(struct connection *connection)
{
	const struct hello *hello = &connection->handshake.received;
	int rank = net_rank_of(connection->net, (uint64_t)hello->identity);
	struct peer *peer = rank < 0 ? NULL : peer_of(connection->net, rank);

	if (connection->net->dropped_out.cause)
		return;
	connection->handshake.eviction = peer ? peer->eviction : NULL;
	if (!peer) /* it has been lost for so long that its entry in the peer table is given back */
		handshake_send(&connection->handshake, ANSWER_LOST);
	else if (refusal_for(peer))
		handshake_send(&connection->handshake, refusal_for(peer));
	else if (connection->local)
		answer_local(connection, peer);
	else if (hello->role == ROLE_LINK)
		answer_session(connection, peer);
	else
		answer_addition(connection, peer);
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

/* Rails with the same address share one listening socket. Returns 0 or an errno. */
static int open_rail(struct listener *listener, unsigned rail)
{
	union address *rails = listener->net->rails;

	for (unsigned earlier = 0; earlier < rail; earlier++)
		if (address_is_same_host(&rails[earlier], &rails[rail])) {
			rails[rail] = rails[earlier];
			return 0;
		}
	return listen_at(listener, &rails[rail]);
}

static tutti_status open_tcp(struct listener *listener, const union address *local,
			     struct endpoint *endpoint, struct error *error)
{
	struct net *net = listener->net;
	const struct interfaces *interfaces = &net->settings.interfaces;
	union address other;
	int code;

	if (interfaces_find_rails(interfaces, local, net->rails, error) != TUTTI_OK)
		return error->status;
	for (unsigned rail = 0; rail < MAX(interfaces->count, 1); rail++)
		if ((code = open_rail(listener, rail)))
			return socket_listen_error(net->settings.ports, code, &net->rails[rail],
						   error);
	if (interfaces->count > 1 && !address_is_same_host(&net->rails[0], &net->rails[1]))
		endpoint->tcp_second = net->rails[1];
	endpoint->tcp = net->rails[0];
	/* Listen on both IPv4 and IPv6 where possible, for peers that have only one of them. */
	if (!address_parse(&other, net->settings.address, 0) &&
	    interface_other_family(&endpoint->tcp, &other) && listen_at(listener, &other) == 0)
		endpoint->tcp_other = other;
	return TUTTI_OK;
}

/* Creates the heap and the listening sockets that the settings allow, and fills in the endpoint. */
static tutti_status listener_open(struct net *net, const union address *local,
				  struct endpoint *endpoint, struct error *error)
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

	bool shares = transport != TUTTI_TRANSPORT_TCP && transport != TUTTI_TRANSPORT_OFI_ONLY;
	int code = shares ? open_local(listener, endpoint) : 0;
	identify_host(endpoint, shares && !code);
	if (transport == TUTTI_TRANSPORT_SHM && code)
		return error_system(error, code,
				    "TUTTI_TRANSPORT is shm, and there is no shared memory");
	return transport == TUTTI_TRANSPORT_SHM ? TUTTI_OK
						: open_tcp(listener, local, endpoint, error);
}

/* Fails init if this rank has only IPv4 and a peer only IPv6, or the reverse, with no route. Links
 * open on first use, which would find that out too late. Checking one such peer is enough. */
static tutti_status check_families(const struct net *net, struct error *error)
{
	const struct endpoint *own = &net->endpoints[net->rank];
	union address from;

	for (int rank = 0; rank < net->size && own->tcp_other.any.sa_family == AF_UNSPEC; rank++) {
		const struct endpoint *endpoint = &net->endpoints[rank];

		if (net_same_host(net, net->rank, rank) ||
		    endpoint->tcp_other.any.sa_family != AF_UNSPEC ||
		    endpoint->tcp.any.sa_family == own->tcp.any.sa_family)
			continue;

		int code = address_route(&endpoint->tcp, &from);
		if (!code)
			break;
		return error_system(error, code,
				    "all hosts need IPv4 or all need IPv6: rank %d (%s) has no way "
				    "to rank %d (%s) at %s",
				    net->rank, own->hostname, rank, endpoint->hostname,
				    address_text(&endpoint->tcp).text);
	}
	return TUTTI_OK;
}

static tutti_status start(struct net *net, struct error *error)
{
	if (!net->listener)
		return TUTTI_OK;
	if (check_families(net, error) != TUTTI_OK)
		return error->status;

	int code = shm_prepare(net);
	if (!code)
		code = acceptor_start(&net->listener->acceptor);
	return code ? error_system(error, code, "init cannot prepare for links") : TUTTI_OK;
}

static bool reaches(const struct net *net, int rank)
{
	return net_same_host(net, net->rank, rank) ||
	       (net->endpoints[net->rank].tcp.any.sa_family != AF_UNSPEC &&
		net->endpoints[rank].tcp.any.sa_family != AF_UNSPEC);
}

static void stop_listening(struct net *net)
{
	if (net->listener)
		acceptor_close(&net->listener->acceptor);
}

static void free_all(struct net *net)
{
	stop_listening(net);
	memory_free(net->listener);
	shm_free(net->shm);
	tcp_free(net->tcp);
}

const struct transport socket_transport = {.listen = listener_open,
					   .start = start,
					   .reaches = reaches,
					   .dial = dial_start,
					   .stop_dial = dial_stop,
					   .flush = tcp_send_batches,
					   .stop_listening = stop_listening,
					   .free = free_all};
