/* Accepts connections, and drops those that are too slow or too many. */
#include "net/socket/acceptor.h"

#include "runtime/base/fork.h"
#include <errno.h>

static void drop_tracked(struct acceptor *acceptor)
{
	LIST_EACH(at, &acceptor->tracked)
		acceptor->class->drop(OWNER(at, struct accepted, link));
}

static void on_expiry(struct timer *timer)
{
	struct accepted *connection = OWNER(timer, struct accepted, expiry);

	connection->acceptor->class->drop(connection);
}

void acceptor_track(struct acceptor *acceptor, struct accepted *connection)
{
	if (acceptor->tracked_count >= acceptor->limit)
		acceptor->class->drop(OWNER(acceptor->tracked.next, struct accepted, link));
	connection->acceptor = acceptor;
	list_append(&acceptor->tracked, &connection->link);
	acceptor->tracked_count++;
	timer_start(acceptor->loop, &connection->expiry, loop_now(acceptor->loop) + HANDSHAKE_TIME,
		    on_expiry);
}

void acceptor_untrack(struct accepted *connection)
{
	if (!connection->acceptor)
		return;
	timer_stop(connection->acceptor->loop, &connection->expiry);
	list_remove(&connection->link);
	connection->acceptor->tracked_count--;
	connection->acceptor = NULL;
}

static void resume(struct timer *timer);

static void start_pause(struct acceptor *acceptor, int code)
{
	timer_start(acceptor->loop, &acceptor->pause,
		    loop_now(acceptor->loop) + acceptor->class->pause, resume);
	if (acceptor->class->paused)
		acceptor->class->paused(acceptor, code);
}

/* After a shortage, or a refusal by a sandbox or a security module, the connection stays queued.
 * The listening socket then stays readable, and watching it would make the loop spin. */
static void on_readable(struct watch *watch, unsigned events)
{
	struct acceptor *acceptor = OWNER(watch, struct listening_socket, watch)->acceptor;
	int fd = 0;

	(void)events;
	for (int i = 0; i < acceptor->class->batch && (fd = socket_accept(watch->fd)) >= 0; i++)
		acceptor->class->accept(acceptor, fd, watch->fd);
	if (socket_means_shortage(-fd) || fd == -EPERM || fd == -EACCES) {
		watch_stop(acceptor->loop, watch);
		start_pause(acceptor, -fd);
	}
}

static void resume(struct timer *timer)
{
	struct acceptor *acceptor = OWNER(timer, struct acceptor, pause);

	if (acceptor->class->sheds)
		drop_tracked(acceptor);

	int code = acceptor_start(acceptor);
	if (code)
		start_pause(acceptor, code);
}

void acceptor_init(struct acceptor *acceptor, const struct acceptor_class *class, struct loop *loop,
		   size_t limit)
{
	*acceptor = (struct acceptor){.class = class, .loop = loop, .limit = limit};
	list_init(&acceptor->tracked);
}

int acceptor_add(struct acceptor *acceptor, int fd)
{
	if (fd < 0)
		return -fd;
	fork_withhold(fd); /* or the kernel would go on accepting for a process that has died */
	acceptor->sockets[acceptor->socket_count++] =
		(struct listening_socket){{.fd = fd}, acceptor};
	return 0;
}

int acceptor_start(struct acceptor *acceptor)
{
	int code = 0;

	for (size_t i = 0; i < acceptor->socket_count && !code; i++) {
		struct watch *watch = &acceptor->sockets[i].watch;

		if (!watch->slot)
			code = watch_start(acceptor->loop, watch, watch->fd, POLLIN, on_readable);
	}
	return code;
}

void acceptor_close(struct acceptor *acceptor)
{
	timer_stop(acceptor->loop, &acceptor->pause);
	while (acceptor->socket_count) {
		struct watch *watch = &acceptor->sockets[--acceptor->socket_count].watch;

		watch_stop(acceptor->loop, watch);
		socket_close(watch->fd);
	}
	drop_tracked(acceptor);
}
