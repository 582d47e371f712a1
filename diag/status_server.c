/* Listens for enquiries, and drops whatever is not one. The socket's name tells the doctor who is
 * behind it, even if that rank is stopped. tools/doctor/find.c reads the name. */
#include "diag/status_server.h"

#include "net/transport/connect/tuning.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define INQUIRIES_MAX 8

static void dismiss(struct inquiry *inquiry)
{
	struct status_server *status_server = inquiry->status_server;

	timer_stop(status_server->net->loop, &inquiry->timer);
	watch_close(status_server->net->loop, &inquiry->watch);
	list_remove(&inquiry->link);
	status_server->count--;
	memory_free(inquiry);
}

void status_server_answer(struct inquiry *inquiry, const char *answer, size_t bytes)
{
	if (answer)
		send(inquiry->watch.fd, answer, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
	dismiss(inquiry);
}

static enum question question_of(const char *packet)
{
	static const char *const words[QUESTIONS] = {
		[QUESTION_STANDING] = "standing " STATUS_SERVER_VERSION,
		[QUESTION_DUMP] = "dump " STATUS_SERVER_VERSION};

	for (enum question question = QUESTION_STANDING; question < QUESTIONS; question++)
		if (strcmp(packet, words[question]) == 0)
			return question;
	return QUESTION_NONE;
}

static bool is_of_another_version(const char *packet)
{
	const char *space = strchr(packet, ' '), *version = space ? space + 1 : "";

	return version[0] && !version[strspn(version, "0123456789")] &&
	       strcmp(version, STATUS_SERVER_VERSION) != 0;
}

static void on_packet(struct watch *watch, unsigned events)
{
	static const char refusal[] = "version " STATUS_SERVER_VERSION "\n";
	struct inquiry *inquiry = OWNER(watch, struct inquiry, watch);
	struct status_server *status_server = inquiry->status_server;
	char packet[32] = "";

	(void)events;
	if (recv(watch->fd, packet, sizeof(packet) - 1, MSG_DONTWAIT) < 0 &&
	    (errno == EAGAIN || errno == EINTR))
		return;
	if (inquiry->question || !question_of(packet)) {
		status_server_answer(inquiry, is_of_another_version(packet) ? refusal : NULL,
				     strlen(refusal));
		return;
	}
	inquiry->question = question_of(packet);
	inquiry->asked_at = loop_now(status_server->net->loop);
	timer_stop(status_server->net->loop, &inquiry->timer);
	status_server->asked(inquiry);
}

static void on_silent(struct timer *timer)
{
	dismiss(OWNER(timer, struct inquiry, timer));
}

static bool is_our_user(int fd)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 &&
	       other.uid == geteuid();
}

static void receive(struct status_server *status_server, int fd)
{
	struct loop *loop = status_server->net->loop;
	struct inquiry *inquiry = is_our_user(fd) ? memory_zalloc(1, sizeof(*inquiry)) : NULL;

	if (!inquiry || watch_start(loop, &inquiry->watch, fd, POLLIN, on_packet)) {
		memory_free(inquiry);
		close(fd);
		return;
	}
	if (status_server->count == INQUIRIES_MAX)
		dismiss(OWNER(status_server->inquiries.next, struct inquiry, link));
	inquiry->status_server = status_server;
	list_append(&status_server->inquiries, &inquiry->link);
	status_server->count++;
	timer_start(loop, &inquiry->timer, loop_now(loop) + STRANGER_TIME, on_silent);
}

static void resume(struct timer *timer);

static void pause_status_server(struct status_server *status_server)
{
	struct loop *loop = status_server->net->loop;

	watch_stop(loop, &status_server->watch);
	timer_start(loop, &status_server->pause, loop_now(loop) + REDIAL_LONGEST, resume);
}

static void on_connection(struct watch *watch, unsigned events)
{
	struct status_server *status_server = OWNER(watch, struct status_server, watch);
	int fd = socket_accept(status_server->fd);

	(void)events;
	if (fd >= 0)
		receive(status_server, fd);
	else if (socket_stays_unaccepted(-fd))
		pause_status_server(status_server);
}

static void resume(struct timer *timer)
{
	struct status_server *status_server = OWNER(timer, struct status_server, pause);

	if (watch_start(status_server->net->loop, &status_server->watch, status_server->fd, POLLIN,
			on_connection))
		pause_status_server(status_server);
}

int status_server_open(struct status_server *status_server, struct net *net,
		       void (*asked)(struct inquiry *))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX}; /* abstract: no file is made */
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			      "tutti-desk-%u-%" PRIu64 "-%d-%d-%d", geteuid(), net_job(net),
			      net->size, net->rank, getpid());
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	int code =
		bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0
			? errno
			: watch_start(net->loop, &status_server->watch, fd, POLLIN, on_connection);
	if (code) {
		close(fd);
		return code;
	}
	status_server->net = net;
	status_server->asked = asked;
	status_server->fd = fd;
	list_init(&status_server->inquiries);
	return 0;
}

void status_server_close(struct status_server *status_server)
{
	if (!status_server->net)
		return;
	LIST_EACH(at, &status_server->inquiries)
		dismiss(OWNER(at, struct inquiry, link));
	timer_stop(status_server->net->loop, &status_server->pause);
	watch_stop(status_server->net->loop, &status_server->watch);
	shutdown(status_server->fd, SHUT_RDWR); /* a forked child may hold it open */
	close(status_server->fd);
	status_server->net = NULL;
}
