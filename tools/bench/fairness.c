/* Keeps a comparison fair on a host whose speed drifts. The libraries take short turns, so that all
 * run under the same conditions. A probe measures the distance between two ranks' cores, which a
 * hypervisor may change at any time. Neither uses the library under test while it runs. */
#include "tools/bench/bench.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
	PROBE_BATCHES = 4, /* the fastest is used, since the first waits for the peer */
	PROBE_TRIPS = 16,
	SPINS_BEFORE_YIELD = 1 << 14,
};

struct bench_probe_page {
	_Alignas(128) _Atomic uint64_t counter; /* rank 0 makes it odd, and rank 1 even */
	_Alignas(128) uint64_t mark;            /* identifies this page */
};

double bench_clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static bool join_turns(struct bench_fairness *fairness, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (strlen(path) >= sizeof(address.sun_path))
		return bench_fail("--turns takes a path of at most %zu bytes",
				  sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	fairness->turns = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return (fairness->turns >= 0 &&
		connect(fairness->turns, (struct sockaddr *)&address, sizeof(address)) == 0) ||
	       bench_fail("nobody hands out turns at '%s': %s", path, strerror(errno));
}

bool bench_await_turn(const struct bench_fairness *fairness, enum bench_pause pause)
{
	char byte = (char)pause;

	return fairness->turns < 0 ||
	       (send(fairness->turns, &byte, 1, MSG_NOSIGNAL) == 1 &&
		read(fairness->turns, &byte, 1) == 1) ||
	       bench_fail("no more turns are handed out");
}

/* Maps the probe's page and closes `fd`. Returns NULL if the file has another size. */
static struct bench_probe_page *map_probe(int fd)
{
	struct bench_probe_page *probe = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size == sizeof(*probe))
		probe = mmap(NULL, sizeof(*probe), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	return probe == MAP_FAILED ? NULL : probe;
}

int bench_open_theirs(int pid, int fd)
{
	char path[64], target[16] = "";

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	if (readlink(path, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, "/memfd:bench", 12) != 0)
		return -1;
	return open(path, O_RDWR | O_CLOEXEC);
}

static bool share_probe(struct bench_fairness *fairness, const struct bench_library *library)
{
	int fd = library->rank == 0 ? memfd_create("bench", MFD_CLOEXEC) : -1;
	double told[3] = {0};

	if (fd >= 0 && ftruncate(fd, sizeof(struct bench_probe_page)) == 0 &&
	    (fairness->probe = map_probe(dup(fd)))) {
		fairness->probe->mark = (uint64_t)bench_clock_us(CLOCK_REALTIME);
		memcpy(told, (double[]){getpid(), fd, (double)fairness->probe->mark}, sizeof(told));
	}

	bool ok = library->combine(library->self, told, 3, TUTTI_SUM);
	if (ok && library->rank == 1)
		fairness->probe = map_probe(bench_open_theirs((int)told[0], (int)told[1]));

	double missing = !fairness->probe || fairness->probe->mark != (uint64_t)told[2];
	ok = ok && library->combine(library->self, &missing, 1, TUTTI_MAX);
	if (fd >= 0)
		close(fd);
	return ok && (!missing || bench_fail("--near needs both ranks on one host"));
}

double bench_round_trip_ns(struct bench_fairness *fairness, int rank)
{
	double best_us = 0;

	for (int batch = 0; fairness->probe && batch < PROBE_BATCHES; batch++) {
		double start = bench_clock_us(CLOCK_MONOTONIC);

		for (int trip = 0; trip < PROBE_TRIPS; trip++, fairness->increments += 2) {
			for (unsigned spins = 1;
			     fairness->probe->counter != fairness->increments + rank; spins++)
				if (spins > SPINS_BEFORE_YIELD)
					sched_yield();
			/* Relaxed, because the store publishes no other data. */
			atomic_store_explicit(&fairness->probe->counter,
					      fairness->increments + rank + 1,
					      memory_order_relaxed);
		}

		double took = bench_clock_us(CLOCK_MONOTONIC) - start;
		best_us = batch && best_us < took ? best_us : took;
	}
	return best_us * 1e3 / PROBE_TRIPS;
}

bool bench_fairness_open(struct bench_fairness *fairness, const struct bench_plan *plan,
			 const struct bench_library *library)
{
	*fairness = BENCH_NO_FAIRNESS;
	if (plan->near_ns && library->size != 2)
		return bench_fail("--near needs 2 ranks, not %d", library->size);
	return (!plan->near_ns || share_probe(fairness, library)) &&
	       (!plan->turns || join_turns(fairness, plan->turns));
}

void bench_fairness_close(struct bench_fairness *fairness)
{
	if (fairness->probe)
		munmap(fairness->probe, sizeof(*fairness->probe));
	if (fairness->turns >= 0)
		close(fairness->turns);
}
