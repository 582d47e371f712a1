/* The readiness notification. From it, `tutti run --restart` knows which processes are members of
 * the job, and which still wait to be admitted; see tools/run/restart.c. */
#include "world/notify.h"

#include "net/socket/address.h"

#include <stdlib.h>
#include <unistd.h>

void notify_joined(void)
{
	const char *name = getenv("TUTTI_NOTIFY_SOCKET");
	int fd = name && name[0] == '@' ? socket_unix(SOCK_DGRAM, false, "%.100s", name + 1) : -1;

	if (fd < 0)
		return;
	send(fd, "", 1, MSG_NOSIGNAL); /* If the queue is full, it has a notification already. */
	close(fd);
}
