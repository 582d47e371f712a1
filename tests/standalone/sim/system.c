/* What a process learns of its machine: the time, chance, and who and where it is. */
#include "runtime/cpu_place.h"
#include "tests/standalone/sim/sim.h"

#include "runtime/base/table.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/hmac.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

struct cpu_place cpu_place_find(const char *root)
{
	const struct conditions *host = &sim.conditions;
	int cpu = host->cpus ? sim.current->rank % host->cpus : 0;

	(void)root;
	if (!host->cpus)
		return (struct cpu_place){0};
	return (struct cpu_place){(uint16_t)cpu, 1, (uint16_t)(1 + cpu / host->cpus_per_cache),
				  (uint16_t)(1 + cpu / host->cpus_per_node)};
}

SIMULATED(ssize_t, getrandom, void *bytes, size_t size, unsigned flags)
{
	(void)flags;
	for (size_t i = 0; i < size; i++)
		((unsigned char *)bytes)[i] = (unsigned char)draw(&sim.chance, 256);
	return (ssize_t)size;
}

static uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(hash)) {
		uint64_t word = 0;

		memcpy(&word, bytes + at, size - at < sizeof(word) ? size - at : sizeof(word));
		hash = hash_mix(hash, word);
	}
	return hash_mix(hash, size);
}

/* A plain keyed hash, since the real HMAC would take a third of the time of a short run. */
SIMULATED(unsigned char *, HMAC, const EVP_MD *digest, const void *key, int key_size,
	  const unsigned char *message, size_t size, unsigned char *proof, unsigned *proof_size)
{
	uint64_t hash = hash_bytes(hash_bytes(0, key, (size_t)key_size), message, size);
	uint64_t words[] = {hash, hash_mix(hash, 1), hash_mix(hash, 2), hash_mix(hash, 3)};

	(void)digest, (void)proof_size;
	return memcpy(proof, words, sizeof(words));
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
