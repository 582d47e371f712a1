/* Sends a request to many status servers in parallel, and collects the answers that come in
 * time. */
#include "tools/doctor/doctor.h"

#include "tools/proc.h"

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

/* Uses the state of its process to tell why a rank has not answered. */
static enum outcome examine(const struct server *server)
{
	char state = proc_state(server->pid, NULL);

	if (state == 'T' || state == 't')
		return OUTCOME_STOPPED;
	return !state || state == 'Z' ? OUTCOME_GONE : OUTCOME_SILENT;
}

/* Connects and sends the request. Any user can give a socket any name, so this checks the socket's
 * owner. */
static bool send_request(struct server *server, int fd, const char *request)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = strnlen(server->name, sizeof(address.sun_path) - 1);
	struct ucred owner;
	socklen_t size = sizeof(owner);

	memcpy(address.sun_path + 1, server->name, length);
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) < 0) {
		server->outcome = errno == EAGAIN ? examine(server) : OUTCOME_GONE;
		return false;
	}
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &size) < 0 || owner.uid != geteuid()) {
		server->outcome = OUTCOME_GONE;
		return false;
	}
	if (owner.pid) /* the pid in this process's pid namespace */
		server->pid = owner.pid;
	/* A stopped process ('T') cannot answer, but a traced one ('t') may resume soon. */
	if (proc_state(server->pid, NULL) != 'T' &&
	    send(fd, request, strlen(request), MSG_NOSIGNAL) > 0)
		return true;
	server->outcome = examine(server);
	return false;
}

/* Returns the answer's complete lines with control characters replaced, or NULL. */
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

static void conclude(struct server *server, struct pollfd *connection, bool for_dump)
{
	char *answer = take_answer(connection->fd);

	if (for_dump) {
		server->dump = answer;
	} else {
		server->answer = answer;
		server->outcome = answer ? OUTCOME_ANSWERED : examine(server);
	}
	close(connection->fd);
	connection->fd = -1;
}

static void collect(const struct server_list *servers, struct pollfd *connections, bool for_dump,
		    int timeout_ms)
{
	int64_t deadline = now_ms() + timeout_ms;

	for (bool waiting = true; waiting;) {
		int64_t left = deadline - now_ms();

		waiting = false;
		for (size_t i = 0; i < servers->count; i++) {
			if (connections[i].fd >= 0 && (connections[i].revents || left <= 0))
				conclude(&servers->all[i], &connections[i], for_dump);
			waiting |= connections[i].fd >= 0;
		}
		if (waiting)
			poll(connections, servers->count, (int)left);
	}
}

static void allow_all_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool servers_ask(const struct server_list *servers, bool for_dump, int timeout_ms)
{
	struct pollfd *connections = calloc(servers->count + 1, sizeof(*connections));
	int failure = connections ? 0 : ENOMEM;

	allow_all_descriptors();
	for (size_t i = 0; connections && i < servers->count; i++) {
		struct server *server = &servers->all[i];

		connections[i] = (struct pollfd){.fd = -1, .events = POLLIN};
		if (failure || (for_dump && !server->answer))
			continue;

		int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd < 0)
			failure = errno;
		else if (send_request(server, fd,
				      for_dump ? "dump " STATUS_SERVER_VERSION
					       : "standing " STATUS_SERVER_VERSION))
			connections[i].fd = fd;
		else
			close(fd);
	}
	if (connections)
		collect(servers, connections, for_dump, failure ? 0 : timeout_ms);
	free(connections);
	if (failure)
		fprintf(stderr, "tutti doctor: cannot ask %zu ranks: %s\n", servers->count,
			strerror(failure));
	return !failure;
}
