/* Dialling. A dialler that is hung up on tries again, and only a refused connection means that the
 * peer is gone. A TCP link opens with one connection, and gets its liveness connection and
 * its further rails while it works. */
#include "net/transport/connect/dial.h"

#include "net/transport/connect/connection.h"
#include "net/transport/connect/tuning.h"
#include "net/transport/tcp/liveness.h"
#include "net/transport/tcp/tcp_link.h"
#include "net/tuning.h"

#include <errno.h>
#include <unistd.h>

#define REDIAL_SHORTEST MILLISECOND
#define RAIL_CONNECT_TIME (5 * SECOND) /* for a further rail: time for two lost SYNs */
#define RAIL_DIALS 50                  /* that are refused or hung up on, in about as long */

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

/* The link works without it. One warning for each rail is enough, as a host has many peers. */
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

/* Even a refusal is tried again: a peer that is leaving ends the link meanwhile, with no warning.
 */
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

/* The connection may be gone afterwards. The kernel calls a host unreachable within seconds, or at
 * once while an interface is down. Only init takes its word, since a wrong address is likelier
 * then.
 */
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
	default: /* our own trouble, which may pass: only the work that waits now fails */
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

	if (code) { /* the peer has the link, and will never take another */
		close(connection->handshake.socket);
		net_fail(peer->net, code);
		return;
	}
	peer->dial = NULL; /* which keeps the connection from being freed */
	peer_open(peer, link);
	peer->dial = connection;
	peer->heard = true;
	if (!connection->local)
		memcpy(connection->rails, connection->handshake.heard.rails,
		       sizeof(connection->rails));
	dial_next_rail(connection);
	peer_post_header(peer, (struct frame){.type = FRAME_CREDIT});
}

static void on_answer(struct connection *connection)
{
	struct net *net = connection->net;

	if (connection->handshake.heard.answer == ANSWER_WELCOME) {
		(connection->rail ? rail_welcomed : welcomed)(connection);
	} else if (connection->handshake.heard.answer == ANSWER_LOST) {
		connection_detach(connection);
		net_drop_out(net, CAUSE_EXPELLED, connection->peer->rank, 0);
	} else if (!try_tcp(connection)) {
		dial_failed(connection, ENOMEM);
	}
}

/* A stopped rank may take any time to answer, but its host must not fall silent meanwhile. */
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

	enum hearing hearing =
		code ? HEARD_PART : handshake_hear(handshake, connection->awaits == CHALLENGED);
	if (hearing == HEARD_END || hearing == HEARD_SILENCE) {
		code = hearing == HEARD_END ? ECONNRESET : ETIMEDOUT;
	} else if (hearing == HEARD_STRANGER ||
		   (hearing == HEARD_HELLO && handshake->heard.rank != connection->peer->rank)) {
		code = ECONNREFUSED; /* somebody else has its port now */
	} else if (hearing == HEARD_HELLO && connection->awaits == CHALLENGED) {
		connection->awaits = ANSWERED;
		code = handshake_say(handshake, ANSWER_NONE);
	} else if (hearing == HEARD_HELLO) {
		on_answer(connection);
	}
	if (code)
		dial_failed(connection, code);
}

/* A rank that is stopped still has its kernel complete the connection. */
static void on_connect_silent(struct timer *timer)
{
	struct connection *connection = OWNER(timer, struct connection, timer);

	if (poll(&(struct pollfd){.fd = connection->watch.fd, .events = POLLOUT}, 1, 0) == 0)
		dial_failed(connection, ETIMEDOUT);
}

/* A further rail starts from its own interface's address, which rules of routing can go by. */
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
