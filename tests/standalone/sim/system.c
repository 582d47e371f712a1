/* What a process learns of its machine: the time, chance, and who and where it is. */
#include "tests/standalone/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

SIMULATED(int, clock_gettime, clockid_t clock, struct timespec *now)
{
	(void)clock;
	process_tick();
	*now = (struct timespec){sim.now / SECOND, sim.now % SECOND};
	return 0;
}

/* Mostly long, so that a rank's spinning is soon over. */
SIMULATED(int, sched_yield, void)
{
	if (sim.conditions.byte_ps) /* a timed run has a core for each rank */
		process_tick();
	else
		process_pause(1 + (int64_t)draw(&sim.chance, 100 * MICROSECOND));
	return 0;
}

/* Another thread has always run. */
SIMULATED(int, getrusage, int who, struct rusage *usage)
{
	static long switches;

	(void)who;
	*usage = (struct rusage){.ru_nivcsw = switches++};
	return 0;
}

SIMULATED(int, sched_getcpu, void)
{
	return sim.current->rank % 2;
}

SIMULATED(ssize_t, getrandom, void *bytes, size_t size, unsigned flags)
{
	(void)flags;
	for (size_t i = 0; i < size; i++)
		((unsigned char *)bytes)[i] = (unsigned char)draw(&sim.chance, 256);
	return (ssize_t)size;
}

SIMULATED(pid_t, getpid, void)
{
	return FIRST_PID + sim.current->rank;
}

SIMULATED(uid_t, geteuid, void)
{
	return USER_ID;
}

SIMULATED(int, gethostname, char *name, size_t size)
{
	(void)snprintf(name, size, "host%d", sim.current->host);
	return 0;
}

SIMULATED(char *, getenv, const char *name)
{
	(void)name;
	return NULL;
}

/* There is no file system, so hosts are told apart by their names. */
SIMULATED(int, open, const char *path, int flags, ...)
{
	(void)path, (void)flags;
	return refuse_with(ENOENT);
}

SIMULATED(int, stat, const char *path, struct stat *status)
{
	(void)path, (void)status;
	return refuse_with(ENOENT);
}

/* No pidfd_open: nobody forks here, so the end of a socket tells of every death. */
SIMULATED(long, syscall, long number, ...)
{
	(void)number;
	return refuse_with(ENOSYS);
}

/* Nor does a rank keep any list for a fork, which would outlive its memory when it is killed. */
SIMULATED(int, pthread_atfork, void (*before)(void), void (*parent)(void), void (*child)(void))
{
	(void)before, (void)parent, (void)child;
	return ENOSYS;
}

/* The library's warnings. */
SIMULATED(ssize_t, write, int fd, const void *bytes, size_t size)
{
	if (fd != STDERR_FILENO)
		return refuse_with(EBADF);
	trace("%.*s", (int)size - 1, (const char *)bytes);
	return (ssize_t)size;
}
