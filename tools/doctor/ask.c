/* Puts a question to many desks at once, and collects the answers that come in time. */
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Why a rank that has not answered may never do so. */
static enum outcome examine(const struct desk *desk)
{
	char state = process_state(desk->pid, NULL);

	if (state == 'T' || state == 't')
		return OUTCOME_STOPPED;
	return !state || state == 'Z' ? OUTCOME_GONE : OUTCOME_SILENT;
}

/* Anybody can give a socket any name, so its owner is checked. */
static bool put_question(struct desk *desk, int fd, const char *question)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = strnlen(desk->name, sizeof(address.sun_path) - 1);
	struct ucred owner;
	socklen_t size = sizeof(owner);

	memcpy(address.sun_path + 1, desk->name, length);
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) < 0) {
		desk->outcome = errno == EAGAIN ? examine(desk) : OUTCOME_GONE;
		return false;
	}
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &size) < 0 || owner.uid != geteuid()) {
		desk->outcome = OUTCOME_GONE;
		return false;
	}
	if (owner.pid) /* as this pid namespace knows it */
		desk->pid = owner.pid;
	/* A traced process, in state 't', may well run on in a moment. */
	if (process_state(desk->pid, NULL) != 'T' &&
	    send(fd, question, strlen(question), MSG_NOSIGNAL) > 0)
		return true;
	desk->outcome = examine(desk);
	return false;
}

/* Whole lines that are safe to print, or NULL. */
static char *take_answer(int fd)
{
	static char packet[ANSWER_MAX];
	ssize_t length = recv(fd, packet, sizeof(packet), 0);

	while (length > 0 && packet[length - 1] != '\n')
		length--;
	for (ssize_t i = 0; i < length; i++)
		if (((unsigned char)packet[i] < ' ' && packet[i] != '\n') || packet[i] == '\x7f')
			packet[i] = '?';
	return length > 0 ? strndup(packet, (size_t)length) : NULL;
}

static void conclude(struct desk *desk, struct pollfd *connection, bool for_dump)
{
	char *answer = take_answer(connection->fd);

	if (for_dump) {
		desk->dump = answer;
	} else {
		desk->answer = answer;
		desk->outcome = answer ? OUTCOME_ANSWERED : examine(desk);
	}
	close(connection->fd);
	connection->fd = -1;
}

static void collect(const struct desks *desks, struct pollfd *connections, bool for_dump,
		    int timeout_ms)
{
	int64_t deadline = now_ms() + timeout_ms;

	for (bool waiting = true; waiting;) {
		int64_t left = deadline - now_ms();

		waiting = false;
		for (size_t i = 0; i < desks->count; i++) {
			if (connections[i].fd >= 0 && (connections[i].revents || left <= 0))
				conclude(&desks->all[i], &connections[i], for_dump);
			waiting |= connections[i].fd >= 0;
		}
		if (waiting)
			poll(connections, desks->count, (int)left);
	}
}

static void allow_all_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool desks_ask(const struct desks *desks, bool for_dump, int timeout_ms)
{
	struct pollfd *connections = calloc(desks->count + 1, sizeof(*connections));
	int failure = connections ? 0 : ENOMEM;

	allow_all_descriptors();
	for (size_t i = 0; connections && i < desks->count; i++) {
		struct desk *desk = &desks->all[i];

		connections[i] = (struct pollfd){.fd = -1, .events = POLLIN};
		if (failure || (for_dump && !desk->answer))
			continue;

		int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd < 0)
			failure = errno;
		else if (put_question(desk, fd,
				      for_dump ? "dump " DESK_VERSION : "standing " DESK_VERSION))
			connections[i].fd = fd;
		else
			close(fd);
	}
	if (connections)
		collect(desks, connections, for_dump, failure ? 0 : timeout_ms);
	free(connections);
	if (failure)
		fprintf(stderr, "tutti doctor: cannot ask %zu ranks: %s\n", desks->count,
			strerror(failure));
	return !failure;
}
