/* Finds and ends all descendants of this process, whatever process group or session they have moved
 * to. The caller is a subreaper, so none of them can leave its process tree. */
#include "tools/run/run.h"

#include "tools/number.h"
#include "tools/proc.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KILL_TIMEOUT_S 10 /* a process can be stuck in the kernel, or belong to another user */
#define KILL_PAUSE_NS 2000000

/* Returns the pid that an entry of /proc names, or 0 if it names none. */
static pid_t pid_of(const char *name)
{
	uint64_t pid;

	return scan_number(&name, INT_MAX, &pid) ? (pid_t)pid : 0;
}

/* The /proc of another pid namespace would name the wrong processes. */
static bool proc_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 && pid_of(self) == getpid();
}

bool signal_descendants(int signal)
{
	DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
	pid_t self = getpid(), *found = NULL;
	size_t count = 0;

	if (!proc)
		return false;
	/* Find all descendants before signalling any, so that a process which a signal handler
	 * starts for its clean-up is not signalled. */
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = pid_of(entry->d_name);
		if (!proc_descends_from(pid, self))
			continue;

		pid_t *more = reallocarray(found, count + 1, sizeof(*found));
		if (!more)
			break;
		found = more;
		found[count++] = pid;
	}
	closedir(proc);
	for (size_t i = 0; i < count; i++)
		kill(found[i], signal);
	free(found);
	return true;
}

static bool children_remain(void)
{
	pid_t pid;

	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
		continue;
	return pid == 0;
}

bool kill_descendants(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	while (children_remain()) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		if (now.tv_sec - start.tv_sec > KILL_TIMEOUT_S)
			return false;
		signal_descendants(SIGKILL);
		nanosleep(&(struct timespec){.tv_nsec = KILL_PAUSE_NS}, NULL);
	}
	return true;
}
