/* Decides whether and when a rank that has failed starts again.
 *
 * A process of an elastic job waits in tutti_init until the members admit it, which would be in
 * vain once they have ended. So each rank has a datagram socket, on which the library reports that
 * init has succeeded (world/notify.c). A program that does not use Tutti never reports. */
#include "tools/run/run.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define DELAY_FIRST_MS 100
#define DELAY_MAX_MS 10000
/* A process that has lived this long resets the delay. A member of the job needs less time, since
 * it is known to have started well. */
#define STEADY_MS 10000
#define STEADY_MEMBER_MS 1000

bool notify_open(struct rank *rank)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);

	/* Given no name, the kernel chooses an abstract one of five hexadecimal digits. */
	rank->notify = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (rank->notify < 0 ||
	    bind(rank->notify, (struct sockaddr *)&address, sizeof(sa_family_t)) < 0 ||
	    getsockname(rank->notify, (struct sockaddr *)&address, &length) < 0)
		return false;
	snprintf(rank->notify_name, sizeof(rank->notify_name), "@%.5s", address.sun_path + 1);
	return true;
}

bool has_joined(struct rank *rank)
{
	char byte;

	while (rank->notify_name[0] && recv(rank->notify, &byte, 1, 0) >= 0)
		rank->joined = rank->ever_joined = true;
	return rank->joined;
}

/* A process whose output goes nowhere would only die of SIGPIPE again. */
static bool output_is_closed(const struct job *job, int rank)
{
	int fd = job->outputs[rank][0];
	struct pollfd output = {.fd = fd < 0 ? STDOUT_FILENO : fd};

	return poll(&output, 1, 0) == 1;
}

bool restart_schedule(const struct job *job, struct rank *rank, int64_t now_ms)
{
	int64_t steady_ms = has_joined(rank) ? STEADY_MEMBER_MS : STEADY_MS;

	if (rank->restarts >= job->restarts || output_is_closed(job, rank->number))
		return false;
	if (!rank->delay_ms || now_ms - rank->started_ms >= steady_ms)
		rank->delay_ms = DELAY_FIRST_MS;
	else
		rank->delay_ms = MIN(2 * rank->delay_ms, DELAY_MAX_MS);
	rank->restart_ms = now_ms + rank->delay_ms;
	return true;
}

/* While every rank can still start again, the ranks can form a new job even if all have died. */
bool job_has_ended(struct rank *ranks, int size)
{
	bool formed = false, incomplete = false;

	for (struct rank *rank = ranks; rank < ranks + size; rank++) {
		if (has_joined(rank) && rank->pid)
			return false;
		formed |= rank->ever_joined;
		incomplete |= !rank->pid && !rank->restart_ms;
	}
	return formed && incomplete;
}
