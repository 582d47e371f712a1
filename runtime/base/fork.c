/* Linux has no close-on-fork. So the mark is kept in the open file itself, as its signal for
 * asynchronous I/O, which we never turn on, and the child looks for it. That needs no list of
 * descriptors, and no lock that a fork could find held. */
#include "runtime/base/fork.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define MARK SIGCHLD /* which no program wants for its I/O */

/* -1 for "." and "..". */
static int number_in(const char *name)
{
	int number = 0;

	for (; *name >= '0' && *name <= '9'; name++)
		number = number * 10 + (*name - '0');
	return *name ? -1 : number;
}

/* It makes only system calls, as the child of a threaded program must. Each number stays taken, by
 * something harmless, in case the child goes on to close it. */
static void drop_marked(void)
{
	int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[2048];

	if (folder < 0)
		return;
	for (ssize_t size; (size = getdents64(folder, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + size;) {
			const struct dirent64 *entry = (const void *)at;
			int fd = number_in(entry->d_name);

			if (fd >= 0 && fcntl(fd, F_GETSIG) == MARK)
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
