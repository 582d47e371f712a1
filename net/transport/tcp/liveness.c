/* Watches a liveness connection, and decides what the end of its link means. */
#include "net/transport/tcp/liveness.h"

#include "net/tuning.h"

#include <errno.h>

enum {
	CONFIRM = 'c', /* the dialler sends this once it has adopted the connection */
	DISOWN = 'd',
};

/* If the byte cannot be sent, a FIN would mislead the peer, so a close will send a reset
 * instead. */
static bool say(int fd, char byte)
{
	if (send(fd, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
		return true;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
		   sizeof(struct linger));
	return false;
}

static void report(struct timer *proof_timer)
{
	struct liveness *self = OWNER(proof_timer, struct liveness, proof_timer);
	struct peer *peer = self->link->peer;
	bool witnessed = self->state >= LIVENESS_OPEN;

	timer_stop(self->net->loop, proof_timer);
	if (!peer)
		return;
	peer->dead |= self->state == LIVENESS_CLOSED;
	peer_broken(peer, witnessed && !peer->dead ? LOSS_RESET : LOSS_CLOSED);
}

static void set_open(struct liveness *self)
{
	self->state = LIVENESS_OPEN;
	self->link->opening = false;
	net_review(self->net);
}

static void read_all(struct liveness *self)
{
	while (self->state == LIVENESS_UNCONFIRMED || self->state == LIVENESS_OPEN) {
		char byte = 0;
		ssize_t got = recv(self->watch.fd, &byte, 1, MSG_DONTWAIT);

		if (got < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOMEM))
			return;
		if (self->state == LIVENESS_OPEN) {
			self->state = got == 0 ? LIVENESS_CLOSED : LIVENESS_BROKEN;
			watch_stop(self->net->loop, &self->watch);
		} else if (byte == CONFIRM) {
			set_open(self);
		} else {
			liveness_close(self);
		}
	}
}

static void on_readable(struct watch *watch, unsigned events)
{
	struct liveness *self = OWNER(watch, struct liveness, watch);

	(void)events;
	read_all(self);
	if (self->proof_timer.from && self->state != LIVENESS_OPEN)
		report(&self->proof_timer);
}

int liveness_adopt(struct liveness *self, int fd, bool dialled)
{
	if (self->state >= LIVENESS_OPEN || self->disowned)
		return EINVAL;
	liveness_close(self);

	int code = watch_start(self->net->loop, &self->watch, fd, POLLIN, on_readable);
	if (!code && dialled && !say(fd, CONFIRM)) {
		code = errno;
		watch_stop(self->net->loop, &self->watch);
	}
	if (code)
		return code;
	socket_keep_alive(fd, self->net->settings.host_timeout_ms);
	self->state = LIVENESS_UNCONFIRMED;
	if (dialled)
		set_open(self);
	return 0;
}

void liveness_disown(struct liveness *self)
{
	if (!self->disowned && self->state != LIVENESS_ABSENT)
		say(self->watch.fd, DISOWN);
	self->disowned = true;
}

void liveness_judge(struct liveness *self)
{
	struct loop *loop = self->net->loop;

	read_all(self);
	if (self->state == LIVENESS_OPEN) /* a dying process closes its sockets one by one */
		timer_start(loop, &self->proof_timer, loop_now(loop) + PROOF_TIME, report);
	else
		report(&self->proof_timer);
}

void liveness_close(struct liveness *self)
{
	timer_stop(self->net->loop, &self->proof_timer);
	if (self->state == LIVENESS_ABSENT)
		return;
	watch_stop(self->net->loop, &self->watch);
	socket_close(self->watch.fd);
	self->state = LIVENESS_ABSENT;
}
