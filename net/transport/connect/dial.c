/* Dials until a link has its connections. A failed attempt is repeated, on the next network if
 * there are several, and net/fault/suspicion.c decides when to give up. A TCP link starts a session
 * with one connection, and gets its liveness connection and its further rails while it is in use.
 */
#include "net/transport/connect/dial.h"

#include "net/fault/departures.h"
#include "net/fault/loss.h"
#include "net/fault/suspicion.h"
#include "net/transport/connect/connection.h"
#include "net/transport/shm/shm_link.h"
#include "net/transport/tcp/tcp_link.h"
#include "net/tuning.h"

#include <errno.h>

#define REDIAL_SHORTEST MILLISECOND
#define CONNECT_TIME (400 * MILLISECOND) /* of the first attempt on each network */
#define RAIL_DIALS 8      /* refused or closed attempts, before the next rail has its turn */
#define PASS_PAUSE SECOND /* before the connections that are still missing are tried again */
#define PASSES_UNTIL_WARNING 3
#define INIT_REFUSAL_TIME SECOND /* during init, a wrong address or a death is the likely cause */

static void dial(struct timer *timer);

static void start_timer(struct connection *connection, int64_t ns, void (*fire)(struct timer *))
{
	struct loop *loop = connection->net->loop;

	timer_start(loop, &connection->timer, loop_now(loop) + ns, fire);
}

static void redial(struct connection *connection)
{
	connection_detach(connection);
	start_timer(connection, connection->backoff, dial);
	connection->backoff = MIN(connection->backoff * 2 + REDIAL_SHORTEST, REDIAL_LONGEST);
}

/* The peer's address on a further rail, or NULL if the two ranks do not both have that rail. */
static const union address *rail_address(const struct peer *peer, unsigned rail)
{
	const struct tcp_link *link = tcp_link_of(peer->link);
	const union address *address = link        ? &link->addresses[rail]
				       : rail == 1 ? &peer->net->endpoints[peer->rank].tcp_second
						   : NULL;

	return address && address_can_be_shared(address) &&
			       peer->net->rails[rail].any.sa_family != AF_UNSPEC
		       ? address
		       : NULL;
}

/* A long path has further rails on the same networks. */
static unsigned network_of(const struct connection *connection)
{
	const struct tcp_link *link = tcp_link_of(connection->peer->link);

	return link && !rail_address(connection->peer, connection->rail)
		       ? connection->rail % tcp_networks(link)
		       : connection->rail;
}

static unsigned rail_after(const struct peer *peer, unsigned rail)
{
	return rail + 1 < RAILS_MAX && rail_address(peer, rail + 1) ? rail + 1 : 0;
}

/* Further connections. */

/* Chooses the first connection that the link lacks: its liveness connection, unless `from` is a
 * rail, and then its rails from that one on. */
static bool choose_missing(struct connection *connection, int from)
{
	const struct tcp_link *link = tcp_link_of(connection->peer->link);

	connection->role = ROLE_LIVENESS;
	connection->rail = link->rails.first;
	if (from < 0 && tcp_wants_liveness(link))
		return true;
	connection->role = ROLE_RAIL;
	for (connection->rail = (unsigned)MAX(from, 0); connection->rail < RAILS_MAX;
	     connection->rail++)
		if (!rails_usable(&link->rails, connection->rail) &&
		    (connection->rail == 0 || rail_address(connection->peer, connection->rail) ||
		     connection->rail < link->connections_wanted))
			return true;
	return false;
}

/* May free the connection. */
static void dial_next_missing(struct connection *connection)
{
	int from = connection->role == ROLE_LINK       ? -1
		   : connection->role == ROLE_LIVENESS ? 0
						       : (int)connection->rail + 1;

	connection->failures = 0;
	connection->backoff = 0;
	if (tcp_link_of(connection->peer->link) && choose_missing(connection, from)) {
		redial(connection);
	} else if (tcp_link_of(connection->peer->link) && choose_missing(connection, -1)) {
		connection->passes++;
		connection_detach(connection);
		start_timer(connection, PASS_PAUSE, dial);
	} else {
		dial_stop(connection->peer);
	}
}

/* A rank warns once for each network, and not for each peer. */
static void warn_of_rail(const struct connection *connection, int code)
{
	const struct peer *peer = connection->peer;
	struct net *net = connection->net;
	unsigned rail = connection->rail;
	const struct endpoint *endpoint = &net->endpoints[peer->rank];
	struct error reason;

	if (net->rails_warned >> rail & 1)
		return;
	net->rails_warned |= 1U << rail;
	error_system(&reason, code, "rank %d cannot connect from %s to rank %d (%s) at %s",
		     net->rank, net->settings.interfaces.names[rail], peer->rank,
		     endpoint->hostname,
		     address_text(rail ? rail_address(peer, rail) : &endpoint->tcp).text);
	log_write(&net->settings.log, TUTTI_LOG_WARNING,
		  "%s; their link goes on without that network of TUTTI_IFNAME until it works",
		  reason.text);
}

static void addition_failed(struct connection *connection, int code)
{
	struct net *net = connection->net;
	bool needed = connection->role == ROLE_LIVENESS && net->state == NET_LINKING;

	if (needed && (code == EMFILE || code == ENFILE)) {
		connection->peer->dial_error = code;
		net_review(net);
	}
	if (needed || (!socket_means_silence(code) && ++connection->failures < RAIL_DIALS)) {
		redial(connection);
		return;
	}
	if (connection->role == ROLE_RAIL && connection->rail == network_of(connection) &&
	    (socket_means_silence(code) || connection->passes >= PASSES_UNTIL_WARNING))
		warn_of_rail(connection, code);
	dial_next_missing(connection);
}

static void addition_welcomed(struct connection *connection)
{
	int code = connection_add(connection, connection->peer, connection->role, connection->rail);

	if (code) {
		addition_failed(connection, code);
		return;
	}
	if (connection->role == ROLE_RAIL)
		peer_notify(connection->peer, &(struct frame){.type = FRAME_CREDIT}, NULL);
	dial_next_missing(connection);
}

/* The link's first connection. */

static bool try_tcp(struct connection *connection)
{
	const struct endpoint *endpoints = connection->net->endpoints;

	if (!connection->local ||
	    endpoints[connection->peer->rank].tcp.any.sa_family == AF_UNSPEC ||
	    endpoints[connection->net->rank].tcp.any.sa_family == AF_UNSPEC)
		return false;
	connection->local = false;
	connection->backoff = 0;
	redial(connection);
	return true;
}

/* An error on this host that may pass. Only transfers that have never had a link fail. */
static void fail_locally(struct connection *connection, int code)
{
	struct peer *peer = connection->peer;
	struct net *net = connection->net;

	suspicion_clear(peer);
	if (!peer->link) {
		peer->dial_error = code;
		net->handlers->fail_transfers(peer, &(struct error_info){.cause = CAUSE_SYSTEM,
									 .rank = net->rank,
									 .code = code});
		net_review(net);
	}
	redial(connection);
}

/* No firewall stands before a Unix socket, so its refusal means that the peer has left. */
static void local_dial_failed(struct connection *connection, int code)
{
	if (code == ECONNREFUSED || code == EACCES) {
		connection->was_refused_locally = true;
		if (!try_tcp(connection))
			peer_end(connection->peer, CAUSE_GONE);
	} else if (code == EAGAIN || code == ECONNRESET || code == EPIPE || code == EINTR) {
		redial(connection);
	} else {
		fail_locally(connection, code);
	}
}

/* Whether a peer that refuses a first link is known to have left. */
static bool has_left(const struct connection *connection)
{
	const struct net *net = connection->net;
	int rank = connection->peer->rank;

	return connection->was_refused_locally || departures_have(net, rank) ||
	       departures_has_exited(net, rank);
}

/* A process's sockets close some time after it has exited, so an open liveness connection will
 * still bring the proof of its death. */
static bool has_exited_unwitnessed(const struct peer *peer)
{
	const struct tcp_link *link = tcp_link_of(peer->link);

	return link->liveness.state != LIVENESS_OPEN &&
	       departures_has_exited(peer->net, peer->rank);
}

static void tcp_dial_failed(struct connection *connection, int code)
{
	struct peer *peer = connection->peer;
	struct net *net = connection->net;
	bool is_initial = !peer->link && net->state == NET_LINKING;
	bool is_silent = socket_means_silence(code);
	bool is_refused = code == ECONNREFUSED || code == ECONNRESET || code == EPIPE ||
			  code == EBADMSG || code == EAGAIN || code == EINTR;

	if (socket_means_shortage(code) || (is_initial && !is_silent && !is_refused)) {
		fail_locally(connection, code);
		return;
	}
	suspicion_raise(peer, is_refused ? LOSS_REFUSED : LOSS_SILENT,
			connection->awaits == AWAITS_CONNECT
				? loop_now(net->loop) - connection->began_at
				: 0);
	if ((!peer->link && code == ECONNREFUSED && has_left(connection)) ||
	    (is_initial && code != ETIMEDOUT && peer->suspicion.lasted >= INIT_REFUSAL_TIME)) {
		peer_end(peer, CAUSE_GONE);
	} else if (peer->link && code == ECONNREFUSED && has_exited_unwitnessed(peer)) {
		peer_broken(peer, LOSS_CLOSED);
	} else {
		connection->rail = rail_after(peer, connection->rail);
		connection->failures += code == ETIMEDOUT && connection->rail == 0;
		redial(connection);
	}
}

/* May free the connection. */
static void dial_failed(struct connection *connection, int code)
{
	if (connection->role != ROLE_LINK)
		addition_failed(connection, code);
	else if (connection->local)
		local_dial_failed(connection, code);
	else
		tcp_dial_failed(connection, code);
}

static int open_link(struct connection *connection)
{
	struct peer *peer = connection->peer;
	struct link *link;

	if (!connection->local)
		return connection_start_session(connection, peer, connection->rail);

	int code = connection_share_memory(connection, peer->rank, &link);
	if (!code)
		peer_open(peer, link);
	return code;
}

/* The first frame tells the acceptor that this end has the link too. */
static void welcomed(struct connection *connection)
{
	struct peer *peer = connection->peer;
	struct frame first = {.type = FRAME_CREDIT};

	if (!tcp_can_resume(tcp_link_of(peer->link), &connection->handshake.received.resumption)) {
		peer_broken(peer, LOSS_GARBAGE);
		return;
	}
	peer->dial = NULL; /* so that opening the link does not free the connection */
	peer->answer_due = false;

	int code = open_link(connection);
	peer->dial = connection;
	if (code && connection->local) { /* the peer has opened its end, and will accept no other */
		net_fail(peer->net, code);
	} else if (code) {
		dial_failed(connection, code);
	} else {
		dial_next_missing(connection);
		if (!peer->heard) {
			peer->heard = true;
			if (peer_post_header(peer, first) == LINK_FULL)
				peer_notify(peer, &first, NULL);
		}
	}
}

/* The handshake. */

/* An open link has yet to bring the peer's last frames, so only its first connection is refused. */
static void on_answer(struct connection *connection)
{
	struct peer *peer = connection->peer;
	const struct hello *hello = &connection->handshake.received;
	enum answer answer = hello->answer;

	if (answer == ANSWER_WELCOME) {
		(connection->role == ROLE_LINK ? welcomed : addition_welcomed)(connection);
	} else if (connection->role != ROLE_LINK) {
		addition_failed(connection, ECONNREFUSED);
	} else if (answer == ANSWER_OUTRANKED) {
		suspicion_clear(peer);
		redial(connection);
	} else if (answer == ANSWER_GOODBYE) {
		peer_end(peer, CAUSE_FINALIZED);
	} else if (answer == ANSWER_LOST || answer == ANSWER_LOST_ALONE) {
		connection_detach(connection);
		loss_on_expelled(peer, answer == ANSWER_LOST_ALONE, hello->eviction,
				 sizeof(hello->eviction));
	} else if (!try_tcp(connection)) {
		dial_failed(connection, ENOMEM);
	}
}

static void note_host_answers(struct connection *connection)
{
	if (connection->role == ROLE_LINK)
		suspicion_clear(connection->peer);
}

/* A stopped rank may take any time to send its hello, while keepalive watches its host. A
 * connection that has lasted this long is not one that a proxy accepts only to close it. */
static void on_connection_lasts(struct timer *timer)
{
	note_host_answers(OWNER(timer, struct connection, timer));
}

/* The peer may only be busy, so this is no reason to suspect it. */
static void on_handshake_overdue(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);

	if (connection->role != ROLE_LINK) {
		addition_failed(connection, ECONNRESET);
		return;
	}
	note_host_answers(connection);
	connection->failures++;
	connection->rail = rail_after(connection->peer, connection->rail);
	redial(connection);
}

static bool can_fail_over(const struct connection *connection)
{
	return connection->role == ROLE_LINK && !connection->local &&
	       rail_address(connection->peer, 1);
}

static void time_handshake(struct connection *connection)
{
	int64_t limit =
		can_fail_over(connection) ? FAILOVER_SILENCE * (1 + connection->failures) : NEVER;

	connection_keep_alive(connection);
	start_timer(connection, MIN(limit, HANDSHAKE_TIME), on_handshake_overdue);
}

static int send_hello(struct connection *connection)
{
	struct handshake *handshake = &connection->handshake;

	handshake->role = connection->role;
	handshake->rail = connection->rail;
	if (connection->local)
		handshake->ring = shm_ring_for(connection->net, connection->peer->rank);
	handshake->resumption = tcp_resumption(tcp_link_of(connection->peer->link));
	connection->awaits = AWAITS_ANSWER;
	connection->peer->answer_due = connection->role == ROLE_LINK;
	return handshake_send(handshake, ANSWER_NONE) ? ECONNRESET : 0;
}

/* Returns 0 once the answer has come, EAGAIN until then, or the errno of a failure. */
static int advance(struct connection *connection)
{
	struct handshake *handshake = &connection->handshake;
	int code = 0;

	if (connection->awaits == AWAITS_CONNECT) {
		if ((code = socket_error(connection->watch.fd)))
			return code;
		connection->awaits = AWAITS_HELLO;
		if (can_fail_over(connection)) /* at its quickest, until the hello has come */
			socket_keep_alive(connection->watch.fd, 0, 0);
		start_timer(connection, REDIAL_LONGEST, on_connection_lasts);
		watch_change(connection->net->loop, &connection->watch, POLLIN);
	}
	if (connection->awaits != AWAITS_TLS) {
		code = handshake_receive(handshake, connection->awaits == AWAITS_HELLO);
		if (code == EBADMSG ||
		    (!code && handshake->received.identity !=
				      net_identity(connection->net, connection->peer->rank)))
			return ECONNREFUSED; /* another process may now listen on the peer's port */
		if (code || connection->awaits == AWAITS_ANSWER)
			return code;
		connection->awaits = AWAITS_TLS;
		if (connection->net->state == NET_LINKING) /* so the address is right */
			note_host_answers(connection);
		if (!connection->local)
			time_handshake(connection);
	}
	code = handshake_secure(handshake);
	if (!code)
		code = send_hello(connection);
	return code ? code : EAGAIN;
}

static void on_dialled(struct watch *watch, unsigned events)
{
	struct connection *connection = OWNER(watch, struct connection, watch);
	int code = advance(connection);

	(void)events;
	if (!code) {
		on_answer(connection);
	} else if (code == ENOMEM && connection->local && connection->awaits == AWAITS_ANSWER) {
		connection_detach(connection);
		net_fail(connection->net, code); /* the peer may have opened its end of the link */
	} else if (code != EAGAIN) {
		dial_failed(connection, code);
	}
}

/* The connect timed out. That means a silent host, since the kernel connects for a stopped rank. */
static void on_connect_silent(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);

	if (poll(&(struct pollfd){.fd = connection->watch.fd, .events = POLLOUT}, 1, 0) <= 0)
		dial_failed(connection, ETIMEDOUT);
}

/* A new socket is quicker to try than the kernel's next SYN. Later attempts get longer, in case the
 * path is only slow. */
static int64_t connect_time(const struct connection *connection)
{
	if (connection->role != ROLE_LINK)
		return SYN_RETRY_TIME;
	return MIN(CONNECT_TIME * (1 + connection->failures),
		   MAX(host_timeout(connection->net) / 8, CONNECT_TIME));
}

/* A further rail binds to its own interface's address, so that source-based routing applies. */
static int connect_socket(const struct connection *connection, const struct endpoint *endpoint)
{
	unsigned network = network_of(connection);

	if (connection->local)
		return local_socket(endpoint, false);
	if (network == 0)
		return endpoint_connect(endpoint);
	return socket_connect_from(&connection->net->rails[network],
				   rail_address(connection->peer, network));
}

static void dial(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);
	struct net *net = connection->net;
	const struct endpoint *endpoint = &net->endpoints[connection->peer->rank];
	int fd = connect_socket(connection, endpoint);
	int code = fd < 0 ? -fd : connection_attach(connection, fd, endpoint, on_dialled);

	connection->awaits = connection->local ? AWAITS_HELLO : AWAITS_CONNECT;
	connection->began_at = loop_now(net->loop);
	if (code)
		dial_failed(connection, code);
	else if (!connection->local)
		start_timer(connection, connect_time(connection), on_connect_silent);
}

/* A link resumes on the network with which its last session began, unless that has gone silent. */
static unsigned rail_to_resume_on(const struct peer *peer, const struct tcp_link *link)
{
	unsigned rail = link->rails.first;

	if (rail && !rail_address(peer, rail))
		return 0;
	return link->failure.rail == rail && socket_means_silence(link->failure.code)
		       ? rail_after(peer, rail)
		       : rail;
}

void dial_start(struct peer *peer)
{
	struct net *net = peer->net;
	const struct tcp_link *link = tcp_link_of(peer->link);

	peer->dial = connection_new(net, peer, !link && net_same_host(net, net->rank, peer->rank));
	if (!peer->dial) {
		net_fail(net, ENOMEM);
		return;
	}
	if (link && !peer->interrupted) { /* the link works, and wants more rails */
		dial_next_missing(peer->dial);
		return;
	}
	peer->dial->rail = link ? rail_to_resume_on(peer, link) : 0;
	dial(&peer->dial->timer);
}

void dial_stop(struct peer *peer)
{
	if (peer->dial)
		connection_free(peer->dial);
	peer->dial = NULL;
}
