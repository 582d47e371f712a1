/* Dialling. A dialler that is hung up on tries again, and only a refused connection means that the
 * peer is gone. A TCP link opens with one connection, and gets its liveness connection and
 * its further rails while it works. */
#include "net/links/dial.h"

#include "net/channel.h"
#include "net/links/greeting.h"
#include "net/links/link_tcp.h"
#include "net/links/liveness.h"
#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <unistd.h>

static void dial(struct timer *timer);

static void redial(struct greeting *greeting)
{
	struct loop *loop = greeting->net->loop;

	greeting_detach(greeting);
	timer_start(loop, &greeting->timer, loop_now(loop) + greeting->backoff, dial);
	greeting->backoff = MIN(greeting->backoff * 2 + REDIAL_SHORTEST, REDIAL_LONGEST);
}

static bool try_tcp(struct greeting *greeting)
{
	const struct card *cards = greeting->net->cards;

	if (!greeting->local || cards[greeting->peer->rank].tcp.any.sa_family == AF_UNSPEC ||
	    cards[greeting->net->rank].tcp.any.sa_family == AF_UNSPEC)
		return false;
	greeting->local = false;
	greeting->backoff = 0;
	redial(greeting);
	return true;
}

static void dial_next_rail(struct greeting *greeting)
{
	struct net *net = greeting->net;
	bool liveness = !greeting->rail && !greeting->local && tcp_wants_liveness(net);
	unsigned rail = greeting->rail % LIVENESS_RAIL + 1;

	greeting->rail = liveness ? LIVENESS_RAIL : rail;
	if (!liveness && (rail == RAILS_MAX || net->rails[rail].any.sa_family == AF_UNSPEC ||
			  !address_can_be_shared(&greeting->rails[rail]))) {
		dial_stop(greeting->peer);
		return;
	}
	greeting->failures = 0;
	greeting->backoff = 0;
	redial(greeting);
}

/* The link works without it. One warning for each rail is enough, as a host has many peers. */
static void give_up_rail(struct greeting *greeting, int code)
{
	struct net *net = greeting->net;
	unsigned rail = greeting->rail;
	struct error reason;

	if (rail == LIVENESS_RAIL) {
		dial_next_rail(greeting);
		return;
	}
	error_system(&reason, code, "rank %d cannot connect from %s to rank %d (%s) at %s",
		     net->rank, net->settings.interfaces.names[rail], greeting->peer->rank,
		     net->cards[greeting->peer->rank].hostname,
		     address_text(&greeting->rails[rail]).text);
	log_write(&net->settings.log,
		  net->rails_warned >> rail & 1 ? TUTTI_LOG_INFO : TUTTI_LOG_WARNING,
		  "%s; their link goes on without that network of TUTTI_IFNAME", reason.text);
	net->rails_warned |= 1U << rail;
	dial_next_rail(greeting);
}

/* Even a refusal is tried again: a peer that is leaving ends the link meanwhile, with no warning.
 */
static void rail_failed(struct greeting *greeting, int code)
{
	struct net *net = greeting->net;
	bool needed = greeting->rail == LIVENESS_RAIL && net->state == NET_LINKING;

	if (needed && (code == EMFILE || code == ENFILE)) {
		greeting->peer->dial_error = code;
		net_review(net);
	}
	if (needed || (!socket_means_silence(code) && ++greeting->failures < RAIL_DIALS))
		redial(greeting);
	else
		give_up_rail(greeting, code);
}

static void rail_welcomed(struct greeting *greeting)
{
	struct peer *peer = greeting->peer;
	int fd = greeting->handshake.socket;

	watch_stop(peer->net->loop, &greeting->watch);

	int code = tcp_add_connection(peer->link, greeting->rail, fd, true);
	if (code) {
		socket_close(fd);
		(greeting->rail == LIVENESS_RAIL ? rail_failed : give_up_rail)(greeting, code);
		return;
	}
	if (greeting->rail != LIVENESS_RAIL)
		peer_notify(peer, &(struct frame){.type = FRAME_CREDIT}, NULL);
	dial_next_rail(greeting);
}

/* The greeting may be gone afterwards. The kernel calls a host unreachable within seconds, or at
 * once while an interface is down. Only init takes its word, since a wrong address is likelier
 * then.
 */
static void dial_failed(struct greeting *greeting, int code)
{
	struct peer *peer = greeting->peer;
	struct net *net = greeting->net;

	if (greeting->rail) {
		rail_failed(greeting, code);
		return;
	}
	if (socket_means_silence(code) && !greeting->local) {
		if (net->state != NET_LINKING && loop_now(net->loop) < greeting->silent_at)
			redial(greeting);
		else
			peer_broken(peer, LOSS_SILENT);
		return;
	}
	greeting->silent_at = 0;
	switch (code) {
	case ECONNREFUSED:
	case EACCES:
		if (!try_tcp(greeting))
			peer_end(peer, CAUSE_GONE);
		return;
	case EAGAIN:
	case ECONNRESET:
	case EPIPE:
	case EINTR:
		break;
	default: /* our own trouble, which may pass: only the work that waits now fails */
		peer->dial_error = code;
		channels_fail_transfers(
			peer,
			&(struct verdict){.cause = CAUSE_SYSTEM, .rank = net->rank, .code = code});
		net_review(net);
	}
	redial(greeting);
}

static void welcomed(struct greeting *greeting)
{
	struct peer *peer = greeting->peer;
	struct link *link;
	int code = greeting_link(greeting, peer->rank, &link);

	if (code) { /* the peer has the link, and will never take another */
		close(greeting->handshake.socket);
		loss_collapse(peer->net, CAUSE_SYSTEM, peer->net->rank, code);
		return;
	}
	peer->dial = NULL; /* which keeps the greeting from being freed */
	peer_open(peer, link);
	peer->dial = greeting;
	peer->heard = true;
	if (!greeting->local)
		memcpy(greeting->rails, greeting->handshake.heard.rails, sizeof(greeting->rails));
	dial_next_rail(greeting);
	peer_emit(peer, &(struct frame){.type = FRAME_CREDIT}, span_of(NULL, 0), NULL);
}

static void on_answer(struct greeting *greeting)
{
	struct net *net = greeting->net;

	if (greeting->handshake.heard.answer == ANSWER_WELCOME) {
		(greeting->rail ? rail_welcomed : welcomed)(greeting);
	} else if (greeting->handshake.heard.answer == ANSWER_LOST) {
		greeting_detach(greeting);
		loss_collapse(net, CAUSE_EXPELLED, greeting->peer->rank, 0);
	} else if (!try_tcp(greeting)) {
		dial_failed(greeting, ENOMEM);
	}
}

/* A stopped rank may take any time to answer, but its host must not fall silent meanwhile. */
static void check_host(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);
	struct net *net = greeting->net;
	int64_t limit_ms = net->settings.host_timeout_ms;

	if (socket_is_silent(greeting->watch.fd, limit_ms))
		dial_failed(greeting, ETIMEDOUT);
	else
		timer_start(net->loop, timer, loop_deadline(net->loop, limit_ms / 8), check_host);
}

static void on_dialled(struct watch *watch, unsigned events)
{
	struct greeting *greeting = OWNER(watch, struct greeting, watch);
	struct handshake *handshake = &greeting->handshake;
	int code = 0;

	(void)events;
	if (greeting->awaits == CONNECTING) {
		code = socket_error(watch->fd);
		greeting->awaits = CHALLENGED;
		socket_keep_alive(watch->fd, greeting->net->settings.host_timeout_ms);
		timer_start(greeting->net->loop, &greeting->timer,
			    loop_now(greeting->net->loop) + PROBE_AFTER, check_host);
		watch_change(greeting->net->loop, watch, POLLIN);
	}

	enum hearing hearing =
		code ? HEARD_PART : handshake_hear(handshake, greeting->awaits == CHALLENGED);
	if (hearing == HEARD_END || hearing == HEARD_SILENCE) {
		code = hearing == HEARD_END ? ECONNRESET : ETIMEDOUT;
	} else if (hearing == HEARD_STRANGER ||
		   (hearing == HEARD_HELLO && handshake->heard.rank != greeting->peer->rank)) {
		code = ECONNREFUSED; /* somebody else has its port now */
	} else if (hearing == HEARD_HELLO && greeting->awaits == CHALLENGED) {
		greeting->awaits = ANSWERED;
		code = handshake_say(handshake, ANSWER_NONE);
	} else if (hearing == HEARD_HELLO) {
		on_answer(greeting);
	}
	if (code)
		dial_failed(greeting, code);
}

/* A rank that is stopped still has its kernel complete the connection. */
static void on_connect_silent(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);

	if (poll(&(struct pollfd){.fd = greeting->watch.fd, .events = POLLOUT}, 1, 0) == 0)
		dial_failed(greeting, ETIMEDOUT);
}

/* A further rail starts from its own interface's address, which rules of routing can go by. */
static int connect_socket(const struct greeting *greeting, const struct card *card)
{
	if (greeting->rail && greeting->rail != LIVENESS_RAIL)
		return socket_connect_from(&greeting->net->rails[greeting->rail],
					   &greeting->rails[greeting->rail]);
	if (greeting->local)
		return local_socket(card, false);

	int fd = socket_connect(&card->tcp);
	return fd < 0 && card->tcp_other.any.sa_family != AF_UNSPEC
		       ? socket_connect(&card->tcp_other)
		       : fd;
}

static void dial(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);
	struct net *net = greeting->net;
	const struct card *card = &net->cards[greeting->peer->rank];
	int fd = connect_socket(greeting, card);
	int code = fd < 0 ? -fd : greeting_attach(greeting, fd, card, on_dialled);

	greeting->awaits = greeting->local ? CHALLENGED : CONNECTING;
	if (!greeting->local && !greeting->silent_at)
		greeting->silent_at =
			loop_deadline(net->loop, net->settings.host_timeout_ms / 8 * 7);
	if (code)
		dial_failed(greeting, code);
	else if (greeting->rail)
		timer_start(net->loop, timer, loop_now(net->loop) + RAIL_CONNECT_TIME,
			    on_connect_silent);
	else if (!greeting->local)
		timer_start(net->loop, timer,
			    MAX(greeting->silent_at, loop_now(net->loop) + REDIAL_LONGEST),
			    on_connect_silent);
}

void dial_start(struct peer *peer)
{
	struct net *net = peer->net;

	peer->dial = greeting_new(net, peer, net_same_host(net, net->rank, peer->rank));
	if (peer->dial)
		dial(&peer->dial->timer);
	else
		loss_collapse(net, CAUSE_SYSTEM, net->rank, ENOMEM);
}

void dial_stop(struct peer *peer)
{
	if (peer->dial)
		greeting_free(peer->dial);
	peer->dial = NULL;
}
