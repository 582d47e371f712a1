/* Listens for enquiries, and drops whatever is not one. The socket's name tells the doctor who is
 * behind it, even if that rank is stopped. tools/doctor/find.c reads the name. */
#include "net/desk.h"

#include "runtime/span.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

static void dismiss(struct enquiry *enquiry)
{
	struct desk *desk = enquiry->desk;

	timer_stop(desk->net->loop, &enquiry->timer);
	watch_close(desk->net->loop, &enquiry->watch);
	list_remove(&enquiry->link);
	desk->count--;
	memory_free(enquiry);
}

void desk_answer(struct enquiry *enquiry, const char *answer, size_t bytes)
{
	if (answer)
		send(enquiry->watch.fd, answer, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
	dismiss(enquiry);
}

static enum question question_of(const char *packet)
{
	static const char *const words[QUESTIONS] = {[QUESTION_STANDING] = "standing " DESK_VERSION,
						     [QUESTION_DUMP] = "dump " DESK_VERSION};

	for (enum question question = QUESTION_STANDING; question < QUESTIONS; question++)
		if (strcmp(packet, words[question]) == 0)
			return question;
	return QUESTION_NONE;
}

static bool is_of_another_version(const char *packet)
{
	const char *space = strchr(packet, ' '), *version = space ? space + 1 : "";

	return version[0] && !version[strspn(version, "0123456789")] &&
	       strcmp(version, DESK_VERSION) != 0;
}

static void on_packet(struct watch *watch, unsigned events)
{
	static const char refusal[] = "version " DESK_VERSION "\n";
	struct enquiry *enquiry = OWNER(watch, struct enquiry, watch);
	struct desk *desk = enquiry->desk;
	char packet[32] = "";

	(void)events;
	if (recv(watch->fd, packet, sizeof(packet) - 1, MSG_DONTWAIT) < 0 &&
	    (errno == EAGAIN || errno == EINTR))
		return;
	if (enquiry->question || !question_of(packet)) {
		desk_answer(enquiry, is_of_another_version(packet) ? refusal : NULL,
			    strlen(refusal));
		return;
	}
	enquiry->question = question_of(packet);
	enquiry->asked_at = loop_now(desk->net->loop);
	timer_stop(desk->net->loop, &enquiry->timer);
	desk->asked(enquiry);
}

static void on_silent(struct timer *timer)
{
	dismiss(OWNER(timer, struct enquiry, timer));
}

static bool is_our_user(int fd)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 &&
	       other.uid == geteuid();
}

static void receive(struct desk *desk, int fd)
{
	struct loop *loop = desk->net->loop;
	struct enquiry *enquiry = is_our_user(fd) ? memory_zalloc(1, sizeof(*enquiry)) : NULL;

	if (!enquiry || watch_start(loop, &enquiry->watch, fd, POLLIN, on_packet)) {
		memory_free(enquiry);
		close(fd);
		return;
	}
	if (desk->count == ENQUIRIES_MAX)
		dismiss(OWNER(desk->enquiries.next, struct enquiry, link));
	enquiry->desk = desk;
	list_append(&desk->enquiries, &enquiry->link);
	desk->count++;
	timer_start(loop, &enquiry->timer, loop_now(loop) + STRANGER_TIME, on_silent);
}

static void resume(struct timer *timer);

static void pause_desk(struct desk *desk)
{
	struct loop *loop = desk->net->loop;

	watch_stop(loop, &desk->watch);
	timer_start(loop, &desk->pause, loop_now(loop) + REDIAL_LONGEST, resume);
}

static void on_connection(struct watch *watch, unsigned events)
{
	struct desk *desk = OWNER(watch, struct desk, watch);
	int fd = socket_accept(desk->fd);

	(void)events;
	if (fd >= 0)
		receive(desk, fd);
	else if (socket_stays_unaccepted(-fd))
		pause_desk(desk);
}

static void resume(struct timer *timer)
{
	struct desk *desk = OWNER(timer, struct desk, pause);

	if (watch_start(desk->net->loop, &desk->watch, desk->fd, POLLIN, on_connection))
		pause_desk(desk);
}

int desk_open(struct desk *desk, struct net *net, void (*asked)(struct enquiry *))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX}; /* abstract: no file is made */
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			      "tutti-desk-%u-%" PRIu64 "-%d-%d-%d", geteuid(), net_job(net),
			      net->size, net->rank, getpid());
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno;

	int code = bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0
			   ? errno
			   : watch_start(net->loop, &desk->watch, fd, POLLIN, on_connection);
	if (code) {
		close(fd);
		return code;
	}
	desk->net = net;
	desk->asked = asked;
	desk->fd = fd;
	list_init(&desk->enquiries);
	return 0;
}

void desk_close(struct desk *desk)
{
	if (!desk->net)
		return;
	LIST_EACH(at, &desk->enquiries)
		dismiss(OWNER(at, struct enquiry, link));
	timer_stop(desk->net->loop, &desk->pause);
	watch_stop(desk->net->loop, &desk->watch);
	shutdown(desk->fd, SHUT_RDWR); /* a forked child may hold it open */
	close(desk->fd);
	desk->net = NULL;
}
