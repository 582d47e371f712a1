/* Notices that a TCP link's connection has failed, and ends the session. That only leads to another
 * dial, so it errs on the side of haste. net/fault/suspicion.c decides when a peer is lost. */
#include "net/fault/suspicion.h"
#include "net/transport/tcp/tcp.h"

#include <errno.h>

#define SILENCE_LEAST SECOND
#define CHECKS_PER_SILENCE 4

static void fail(struct tcp_link *self, unsigned rail, int code, int64_t silence)
{
	if (self->state != TCP_UP)
		return;
	self->state = TCP_DRAINING;
	self->failure.code = code;
	self->failure.rail = rail % tcp_networks(self);
	self->failure.silence = silence;
	rails_want_room(&self->rails, false);
	rails_stop_reading(&self->rails);
}

void tcp_fail(struct tcp_link *self, unsigned rail, int fd, int code)
{
	fail(self, rail, code, socket_means_silence(code) ? socket_keep_alive_silence(fd) : 0);
}

void tcp_end_session(struct tcp_link *self)
{
	struct peer *peer = self->link.peer;
	struct error reason;

	rails_close(&self->rails);
	timer_stop(loop_of(self), &self->watchdog);
	self->state = TCP_DOWN;
	self->batching = self->paused = false;
	if (liveness_proves_death(&self->liveness)) {
		peer->dead = true;
		peer_broken(peer, LOSS_CLOSED);
		return;
	}
	error_system(&reason, self->failure.code, "it will reconnect");
	if (!peer->told_goodbye)
		peer_log(peer, "has a broken connection to", reason.text);
	peer_interrupt(peer);
	suspicion_raise(peer, socket_means_silence(self->failure.code) ? LOSS_SILENT : LOSS_REFUSED,
			self->failure.silence);
}

static int64_t silence_limit(const struct tcp_link *self)
{
	return rails_are_several(&self->rails)
		       ? FAILOVER_SILENCE
		       : MAX(host_timeout(self->tcp->net) / 8, SILENCE_LEAST);
}

/* A flipped bit in the length of a TLS record can make the reader wait for bytes that never come.
 */
static bool is_input_stalled(struct tcp_link *self, int64_t now)
{
	const struct tls *tls = self->rails.in->stream.tls;

	if (!tls || !tls_is_mid_record(tls)) {
		self->input_stalled_since = NEVER;
	} else if (self->input_stalled_since == NEVER || self->input_seen != tls_bytes_read(tls)) {
		self->input_stalled_since = now;
		self->input_seen = tls_bytes_read(tls);
	}
	return self->input_stalled_since <= now - silence_limit(self);
}

/* Keepalive finds a silent host only while nothing is outstanding. TCP_USER_TIMEOUT would cover the
 * rest, but it also ends a connection to a stopped peer, whose kernel still answers. */
static void check(struct timer *watchdog)
{
	struct tcp_link *self = OWNER(watchdog, struct tcp_link, watchdog);
	int64_t now = loop_now(loop_of(self)), limit = silence_limit(self);

	if (!self->link.peer || self->state != TCP_UP)
		return;
	for (unsigned number = 0; number < RAILS_MAX; number++) {
		const struct rail *rail = rails_usable(&self->rails, number);
		int64_t silence = rail ? socket_silence(rail->stream.fd) : 0;

		silence = MIN(silence, now - self->watched_since);
		if (silence >= limit)
			fail(self, number, ETIMEDOUT, silence);
	}
	if (is_input_stalled(self, now))
		fail(self, self->rails.in->number, EBADMSG, 0);
	if (self->input_stalled_since != NEVER || tcp_has_unsent(self) ||
	    !rails_are_drained(&self->rails))
		timer_start(loop_of(self), watchdog, now + limit / CHECKS_PER_SILENCE, check);
}

void tcp_start_watchdog(struct tcp_link *self)
{
	self->watched_since = loop_now(loop_of(self));
	self->input_stalled_since = NEVER;
	timer_start(loop_of(self), &self->watchdog,
		    self->watched_since + silence_limit(self) / CHECKS_PER_SILENCE, check);
}

/* If the link has never had a liveness connection, a refusal most likely means that the peer has
 * left. */
bool tcp_stalled(struct link *link)
{
	const struct tcp_link *self = (struct tcp_link *)link;

	for (unsigned number = 0; number < RAILS_MAX; number++) {
		const struct rail *rail = rails_usable(&self->rails, number);

		if (rail && socket_silence(rail->stream.fd))
			return true;
	}
	return link->peer->suspicion.timer.from && self->liveness.state != LIVENESS_DISOWNED &&
	       (!link->opening || link->peer->suspicion.why == LOSS_SILENT);
}
