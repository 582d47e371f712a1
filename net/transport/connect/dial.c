/* A dialler whose connection is closed tries again. Only a refused connection means that the peer
 * is gone. A TCP link opens with one connection, and gets its liveness connection and its further
 * rails while it is already in use. */
#include "net/transport/connect/dial.h"

#include "net/transport/connect/connection.h"
#include "net/transport/tcp/liveness.h"
#include "net/transport/tcp/tcp_link.h"
#include "net/tuning.h"

#include <errno.h>
#include <unistd.h>

#define REDIAL_SHORTEST MILLISECOND
#define RAIL_CONNECT_TIME (5 * SECOND) /* for a further rail; allows two lost SYNs */
#define RAIL_DIALS 50                  /* refused or closed attempts; they take about as long */

static void dial(struct timer *timer);

static void redial(struct connection *connection)
{
	struct loop *loop = connection->net->loop;

	connection_detach(connection);
	timer_start(loop, &connection->timer, loop_now(loop) + connection->backoff, dial);
	connection->backoff = MIN(connection->backoff * 2 + REDIAL_SHORTEST, REDIAL_LONGEST);
}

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

static void dial_next_rail(struct connection *connection)
{
	struct net *net = connection->net;
	bool liveness = !connection->rail && !connection->local && tcp_wants_liveness(net);
	unsigned rail = connection->rail % LIVENESS_RAIL + 1;

	connection->rail = liveness ? LIVENESS_RAIL : rail;
	if (!liveness && (rail == RAILS_MAX || net->rails[rail].any.sa_family == AF_UNSPEC ||
			  !address_can_be_shared(&connection->rails[rail]))) {
		dial_stop(connection->peer);
		return;
	}
	connection->failures = 0;
	connection->backoff = 0;
	redial(connection);
}

/* The link continues without this rail. Only its first failure is a warning, not one per peer. */
static void give_up_rail(struct connection *connection, int code)
{
	struct net *net = connection->net;
	unsigned rail = connection->rail;
	struct error reason;

	if (rail == LIVENESS_RAIL) {
		dial_next_rail(connection);
		return;
	}
	error_system(&reason, code, "rank %d cannot connect from %s to rank %d (%s) at %s",
		     net->rank, net->settings.interfaces.names[rail], connection->peer->rank,
		     net->endpoints[connection->peer->rank].hostname,
		     address_text(&connection->rails[rail]).text);
	log_write(&net->settings.log,
		  net->rails_warned >> rail & 1 ? TUTTI_LOG_INFO : TUTTI_LOG_WARNING,
		  "%s; their link goes on without that network of TUTTI_IFNAME", reason.text);
	net->rails_warned |= 1U << rail;
	dial_next_rail(connection);
}

/* Retries even a refusal: if the peer is finalizing, the link ends meanwhile, with no warning. */
static void rail_failed(struct connection *connection, int code)
{
	struct net *net = connection->net;
	bool needed = connection->rail == LIVENESS_RAIL && net->state == NET_LINKING;

	if (needed && (code == EMFILE || code == ENFILE)) {
		connection->peer->dial_error = code;
		net_review(net);
	}
	if (needed || (!socket_means_silence(code) && ++connection->failures < RAIL_DIALS))
		redial(connection);
	else
		give_up_rail(connection, code);
}

static void rail_welcomed(struct connection *connection)
{
	struct peer *peer = connection->peer;
	int fd = connection->handshake.socket;

	watch_stop(peer->net->loop, &connection->watch);

	int code = tcp_add_connection(peer->link, connection->rail, fd, true);
	if (code) {
		socket_close(fd);
		(connection->rail == LIVENESS_RAIL ? rail_failed : give_up_rail)(connection, code);
		return;
	}
	if (connection->rail != LIVENESS_RAIL)
		peer_notify(peer, &(struct frame){.type = FRAME_CREDIT}, NULL);
	dial_next_rail(connection);
}

/* May free the connection. The kernel reports a host unreachable within seconds, or at once while
 * an interface is down. That is final only during init, when a wrong address is the likely
 * cause. */
static void dial_failed(struct connection *connection, int code)
{
	struct peer *peer = connection->peer;
	struct net *net = connection->net;

	if (connection->rail) {
		rail_failed(connection, code);
		return;
	}
	if (socket_means_silence(code) && !connection->local) {
		if (net->state != NET_LINKING && loop_now(net->loop) < connection->silent_at)
			redial(connection);
		else
			peer_broken(peer, LOSS_SILENT);
		return;
	}
	connection->silent_at = 0;
	switch (code) {
	case ECONNREFUSED:
	case EACCES:
		if (!try_tcp(connection))
			peer_end(peer, CAUSE_GONE);
		return;
	case EAGAIN:
	case ECONNRESET:
	case EPIPE:
	case EINTR:
		break;
	default: /* a local error that may pass: fail only the transfers that wait now */
		peer->dial_error = code;
		net->handlers->fail_transfers(peer, &(struct error_info){.cause = CAUSE_SYSTEM,
									 .rank = net->rank,
									 .code = code});
		net_review(net);
	}
	redial(connection);
}

static void welcomed(struct connection *connection)
{
	struct peer *peer = connection->peer;
	struct link *link;
	int code = connection_link(connection, peer->rank, &link);

	if (code) { /* the peer has opened its end of the link, and will never accept another */
		close(connection->handshake.socket);
		net_fail(peer->net, code);
		return;
	}
	peer->dial = NULL; /* so that peer_open does not free the connection */
	peer_open(peer, link);
	peer->dial = connection;
	peer->heard = true;
	if (!connection->local)
		memcpy(connection->rails, connection->handshake.received.rails,
		       sizeof(connection->rails));
	dial_next_rail(connection);
	peer_post_header(peer, (struct frame){.type = FRAME_CREDIT});
}

static void on_answer(struct connection *connection)
{
	struct net *net = connection->net;

	if (connection->handshake.received.answer == ANSWER_WELCOME) {
		(connection->rail ? rail_welcomed : welcomed)(connection);
	} else if (connection->handshake.received.answer == ANSWER_LOST) {
		connection_detach(connection);
		net_drop_out(net, CAUSE_EXPELLED, connection->peer->rank, 0);
	} else if (!try_tcp(connection)) {
		dial_failed(connection, ENOMEM);
	}
}

/* A stopped rank may take any time to answer the handshake, but its host must keep responding. */
static void check_host(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);
	struct net *net = connection->net;
	int64_t limit_ms = net->settings.host_timeout_ms;

	if (socket_is_silent(connection->watch.fd, limit_ms))
		dial_failed(connection, ETIMEDOUT);
	else
		timer_start(net->loop, timer, loop_deadline(net->loop, limit_ms / 8), check_host);
}

static void on_dialled(struct watch *watch, unsigned events)
{
	struct connection *connection = OWNER(watch, struct connection, watch);
	struct handshake *handshake = &connection->handshake;
	int code = 0;

	(void)events;
	if (connection->awaits == CONNECTING) {
		code = socket_error(watch->fd);
		connection->awaits = CHALLENGED;
		socket_keep_alive(watch->fd, connection->net->settings.host_timeout_ms);
		timer_start(connection->net->loop, &connection->timer,
			    loop_now(connection->net->loop) + PROBE_AFTER, check_host);
		watch_change(connection->net->loop, watch, POLLIN);
	}
	if (!code)
		code = handshake_receive(handshake, connection->awaits == CHALLENGED);
	if (code == EAGAIN)
		return;
	if (code == EBADMSG || (!code && handshake->received.rank != connection->peer->rank)) {
		code = ECONNREFUSED; /* another process now listens on the peer's port */
	} else if (code == ENOMEM && connection->awaits == ANSWERED) {
		connection_detach(connection);
		net_fail(connection->net, code); /* the peer may have opened its end of the link */
		return;
	} else if (!code && connection->awaits == CHALLENGED) {
		connection->awaits = ANSWERED;
		code = handshake_send(handshake, ANSWER_NONE);
	} else if (!code) {
		on_answer(connection);
	}
	if (code)
		dial_failed(connection, code);
}

/* The connect timed out. That means a silent host, since the kernel connects for a stopped rank. */
static void on_connect_silent(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);

	if (poll(&(struct pollfd){.fd = connection->watch.fd, .events = POLLOUT}, 1, 0) == 0)
		dial_failed(connection, ETIMEDOUT);
}

/* A further rail binds to its own interface's address, so that source-based routing applies. */
static int connect_socket(const struct connection *connection, const struct endpoint *endpoint)
{
	if (connection->rail && connection->rail != LIVENESS_RAIL)
		return socket_connect_from(&connection->net->rails[connection->rail],
					   &connection->rails[connection->rail]);
	if (connection->local)
		return local_socket(endpoint, false);

	int fd = socket_connect(&endpoint->tcp);
	return fd < 0 && endpoint->tcp_other.any.sa_family != AF_UNSPEC
		       ? socket_connect(&endpoint->tcp_other)
		       : fd;
}

static void dial(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);
	struct net *net = connection->net;
	const struct endpoint *endpoint = &net->endpoints[connection->peer->rank];
	int fd = connect_socket(connection, endpoint);
	int code = fd < 0 ? -fd : connection_attach(connection, fd, endpoint, on_dialled);

	connection->awaits = connection->local ? CHALLENGED : CONNECTING;
	if (!connection->local && !connection->silent_at)
		connection->silent_at =
			loop_deadline(net->loop, net->settings.host_timeout_ms / 8 * 7);
	if (code)
		dial_failed(connection, code);
	else if (connection->rail)
		timer_start(net->loop, timer, loop_now(net->loop) + RAIL_CONNECT_TIME,
			    on_connect_silent);
	else if (!connection->local)
		timer_start(net->loop, timer,
			    MAX(connection->silent_at, loop_now(net->loop) + REDIAL_LONGEST),
			    on_connect_silent);
}

void dial_start(struct peer *peer)
{
	struct net *net = peer->net;

	peer->dial = connection_new(net, peer, net_same_host(net, net->rank, peer->rank));
	if (peer->dial)
		dial(&peer->dial->timer);
	else
		net_fail(net, ENOMEM);
}

void dial_stop(struct peer *peer)
{
	if (peer->dial)
		connection_free(peer->dial);
	peer->dial = NULL;
}
