/* Finding and ending all processes below this one, whatever group or session they have moved to.
 * The caller is a subreaper, so none of them can leave its tree. */
#include "tools/run/run.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KILL_PATIENCE_S 10 /* a process can be stuck in the kernel, or belong to another user */
#define KILL_PAUSE_NS 2000000
#define DEPTH_MAX 256 /* deeper processes are reached once their ancestors have died */

/* 0 if the process is gone, or has no parent that can be seen from here. */
static pid_t parent_of(pid_t pid)
{
	char path[32], text[256];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	ssize_t length = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';

	/* The line begins "pid (name) S parent", and a name can hold anything. */
	const char *name_end = strrchr(text, ')');
	if (!name_end || strlen(name_end) < sizeof(") S "))
		return 0;
	return (pid_t)strtol(name_end + strlen(") S "), NULL, 10);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
	for (int depth = 0; pid > 1 && depth < DEPTH_MAX; depth++) {
		pid = parent_of(pid);
		if (pid == ancestor)
			return true;
	}
	return false;
}

/* The /proc of another pid namespace would name the wrong processes. */
static bool proc_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

bool signal_descendants(int signal)
{
	DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
	pid_t self = getpid(), *found = NULL;
	size_t count = 0;

	if (!proc)
		return false;
	/* All are found before any is signalled, to spare what a handler starts for its clean-up.
	 */
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (!descends_from(pid, self))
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
		if (now.tv_sec - start.tv_sec > KILL_PATIENCE_S)
			return false;
		signal_descendants(SIGKILL);
		nanosleep(&(struct timespec){.tv_nsec = KILL_PAUSE_NS}, NULL);
	}
	return true;
}
