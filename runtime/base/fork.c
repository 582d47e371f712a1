/* Linux has no close-on-fork flag. So a descriptor is marked by setting its F_SETSIG signal, which
 * has no effect without O_ASYNC, and an atfork handler closes marked descriptors in the child. This
 * needs no list of descriptors, and no lock that a fork could find held. */
#include "runtime/base/fork.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MARK SIGCHLD /* no program uses this signal for asynchronous I/O */

/* Runs in the child of a threaded program, so it must not lock or allocate. It replaces each marked
 * descriptor with a harmless one, in case the child later closes that number. */
static void drop_marked(void)
{
	int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[2048];

	if (folder < 0)
		return;
	for (ssize_t size; (size = getdents64(folder, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + size;) {
			const struct dirent64 *entry = (const void *)at;
			int fd = (int)strtol(entry->d_name, NULL, 10);

			if (entry->d_name[0] != '.' && fcntl(fd, F_GETSIG) == MARK)
				dup3(folder, fd, O_CLOEXEC);
			at += entry->d_reclen;
		}
	}
	close(folder);
}

static void install(void)
{
	pthread_atfork(NULL, NULL, drop_marked);
}

void fork_withhold(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	fcntl(fd, F_SETSIG, MARK);
}
