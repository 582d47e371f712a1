/* Opens, watches and ends a liveness connection. */
#include "net/transport/tcp/liveness.h"

#include <errno.h>

enum {
	CONFIRM = 'c', /* the dialler sends this once it has adopted the connection */
	DISOWN = 'd',
};

static bool say(int fd, char byte)
{
	return send(fd, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

static void set_open(struct liveness *self)
{
	self->state = LIVENESS_OPEN;
	self->link->opening = false;
	net_review(self->net);
}

/* Returns the errno with which the connection has broken, or 0. After the first byte, any byte is
 * taken for DISOWN, so that a flipped bit cannot turn it into a proof. */
static int read_all(struct liveness *self)
{
	while (self->state == LIVENESS_UNCONFIRMED || self->state == LIVENESS_OPEN) {
		char byte = 0;
		ssize_t got = recv(self->watch.fd, &byte, 1, MSG_DONTWAIT);
		int code = got < 0 ? errno : 0;

		if (socket_should_retry(code))
			break;
		if (self->state == LIVENESS_OPEN) {
			self->state = got == 0  ? LIVENESS_CLOSED
				      : got > 0 ? LIVENESS_DISOWNED
						: LIVENESS_BROKEN;
			watch_stop(self->net->loop, &self->watch);
			return code;
		}
		if (byte == CONFIRM)
			set_open(self);
		else
			liveness_reset(self);
	}
	return 0;
}

static void on_readable(struct watch *watch, unsigned events)
{
	struct liveness *self = OWNER(watch, struct liveness, watch);
	int code = read_all(self);

	(void)events;
	if (code || self->state == LIVENESS_CLOSED)
		self->ended(self, code);
}

int liveness_adopt(struct liveness *self, int fd, unsigned rail, bool dialled)
{
	if (!liveness_can_adopt(self))
		return EINVAL;
	liveness_reset(self);

	int code = watch_start(self->net->loop, &self->watch, fd, POLLIN, on_readable);
	if (!code && dialled && !say(fd, CONFIRM)) {
		code = errno;
		watch_stop(self->net->loop, &self->watch);
	}
	if (code)
		return code;
	self->rail = rail;
	self->state = LIVENESS_UNCONFIRMED;
	if (dialled)
		set_open(self);
	return 0;
}

void liveness_disown(struct liveness *self)
{
	if (!self->disowned && self->state != LIVENESS_ABSENT && !say(self->watch.fd, DISOWN))
		liveness_reset(self);
	self->disowned = true;
}

bool liveness_proves_death(struct liveness *self)
{
	read_all(self);
	return self->state == LIVENESS_CLOSED;
}

static void end(struct liveness *self, void (*close_socket)(int fd))
{
	if (self->state == LIVENESS_ABSENT)
		return;
	watch_stop(self->net->loop, &self->watch);
	close_socket(self->watch.fd);
	self->state = LIVENESS_ABSENT;
}

void liveness_reset(struct liveness *self)
{
	end(self, socket_reset);
}

void liveness_close(struct liveness *self)
{
	read_all(self); /* an unread byte would turn the FIN into a reset */
	end(self, socket_close);
}
