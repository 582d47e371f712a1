/* Names, takes and inspects the lock on a rank. */
#include "net/bootstrap/rendezvous/rank_lock.h"

#include "net/bootstrap/kvs/kvs.h"
#include "runtime/base/fork.h"
#include "runtime/base/table.h"

#include <inttypes.h>
#include <unistd.h>

/* Returns the socket, or a negative number. Other users can list its name, so the token is left
 * out. There is a lock only if the meeting address is a port or a file, since a second process can
 * find no other kind from its settings alone. */
static int open_socket(const struct settings *settings, int rank, bool listens)
{
	uint64_t hash = hash_mix(hash_mix(geteuid(), (uint64_t)settings->size),
				 (uint64_t)settings->master_port);

	if (settings->store || settings->broadcast || settings_are_elastic(settings) ||
	    (settings->kvs && settings->kvs->secrecy == ID_PRIVATE))
		return -1;
	hash = hash_text(hash_text(hash, settings->master_addr), settings->path);
	return socket_unix(SOCK_STREAM, listens, "tutti-rank-%016" PRIx64 "-%d",
			   hash_text(hash, settings->job), rank);
}

int rank_lock_take(const struct settings *settings, int rank)
{
	int fd = open_socket(settings, rank, true);

	if (fd < 0)
		return -1;
	fork_withhold(fd);
	return fd;
}

/* The holder never accepts: connecting is enough for the kernel to name it. */
pid_t rank_lock_holder(const struct settings *settings)
{
	int fd = open_socket(settings, settings->rank, false);
	pid_t holder = 0;

	if (fd < 0)
		return 0;

	int code = socket_check_user(fd, &holder);
	close(fd);
	return !code && holder != getpid() ? holder : 0;
}
