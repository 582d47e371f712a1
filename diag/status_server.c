/* Accepts inquiries, and drops every other connection. The socket's name identifies the rank to the
 * doctor, even if the rank is stopped. tools/doctor/find.c parses that name. */
#include "diag/status_server.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define INQUIRIES_MAX 8
#define ACCEPT_PAUSE (100 * MILLISECOND)

static void dismiss(struct accepted *accepted)
{
	struct inquiry *inquiry = OWNER(accepted, struct inquiry, accepted);

	timer_stop(accepted->acceptor->loop, &inquiry->timer);
	watch_close(accepted->acceptor->loop, &inquiry->watch);
	acceptor_untrack(accepted);
	memory_free(inquiry);
}

void status_server_answer(struct inquiry *inquiry, const char *answer, size_t bytes)
{
	if (answer)
		send(inquiry->watch.fd, answer, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
	dismiss(&inquiry->accepted);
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
	timer_stop(status_server->net->loop, &inquiry->accepted.expiry);
	status_server->asked(inquiry);
}

static void on_accept(struct acceptor *acceptor, int fd, int listener)
{
	struct inquiry *inquiry =
		socket_check_user(fd, NULL) ? NULL : memory_zalloc(1, sizeof(*inquiry));

	(void)listener;
	if (!inquiry || watch_start(acceptor->loop, &inquiry->watch, fd, POLLIN, on_packet)) {
		memory_free(inquiry);
		close(fd);
		return;
	}
	inquiry->status_server = OWNER(acceptor, struct status_server, acceptor);
	acceptor_track(acceptor, &inquiry->accepted);
}

int status_server_open(struct status_server *server, struct net *net,
		       void (*asked)(struct inquiry *))
{
	static const struct acceptor_class class = {on_accept, dismiss, .pause = ACCEPT_PAUSE,
						    .batch = 1};
	int fd = socket_unix(SOCK_SEQPACKET, true, "tutti-desk-%u-%" PRIu64 "-%d-%d-%d", geteuid(),
			     net_job(net), net->size, net->rank, getpid());

	*server = (struct status_server){.net = net, .asked = asked};
	acceptor_init(&server->acceptor, &class, net->loop, INQUIRIES_MAX);

	int code = acceptor_add(&server->acceptor, fd);
	if (code || (code = acceptor_start(&server->acceptor)))
		status_server_close(server);
	return code;
}

void status_server_close(struct status_server *server)
{
	acceptor_close(&server->acceptor);
}
