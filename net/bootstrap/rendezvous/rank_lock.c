/* Names, takes and inspects the lock on a rank. */
#include "net/bootstrap/rendezvous/rank_lock.h"

#include "net/bootstrap/kvs/kvs.h"
#include "runtime/base/fork.h"
#include "runtime/base/standard_files.h"
#include "runtime/base/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

/* Returns a new socket, or -1. Other users can list the name, so the token is left out of it. Only
 * a port or a file is a meeting place that a second process can find by its settings alone. */
static int open_socket(const struct settings *settings, int rank, struct sockaddr_un *name)
{
	uint64_t hash = hash_mix(hash_mix(geteuid(), (uint64_t)settings->size),
				 (uint64_t)settings->master_port);

	if (settings->store || settings->broadcast ||
	    (settings->kvs && settings->kvs->secrecy == ID_PRIVATE))
		return -1;
	hash = hash_text(hash_text(hash, settings->master_addr), settings->path);
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	(void)snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
		       "tutti-rank-%016" PRIx64 "-%d", hash_text(hash, settings->job), rank);
	standard_files_reserve();
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int rank_lock_take(const struct settings *settings, int rank)
{
	struct sockaddr_un name;
	int fd = open_socket(settings, rank, &name);

	if (fd < 0)
		return -1;
	if (bind(fd, (struct sockaddr *)&name, sizeof(name)) || listen(fd, SOMAXCONN)) {
		close(fd);
		return -1;
	}
	fork_withhold(fd);
	return fd;
}

/* The holder never accepts: connecting is enough for the kernel to name it. */
pid_t rank_lock_holder(const struct settings *settings)
{
	struct sockaddr_un name;
	struct ucred holder = {0};
	int fd = open_socket(settings, settings->rank, &name);

	if (fd < 0)
		return 0;
	if (connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0)
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &(socklen_t){sizeof(holder)});
	close(fd);
	return holder.uid == geteuid() && holder.pid != getpid() ? holder.pid : 0;
}
