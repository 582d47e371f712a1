/* What makes a comparison fair on a host whose speed drifts: turns, so that every library meets the
 * same seconds, and a probe of the distance between two ranks' cores, which a hypervisor may change
 * at any time. Neither uses the library under test while it runs. */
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
	PROBE_BATCHES = 4, /* the quickest counts, since the first waits for the other rank */
	PROBE_TRIPS = 16,
	SPINS_BEFORE_YIELD = 1 << 14,
};

struct bench_court {
	_Alignas(128) _Atomic uint64_t ball; /* rank 0 makes it odd, and rank 1 even */
	_Alignas(128) uint64_t mark;         /* tells this page from any other file */
};

double bench_clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static bool join_turns(struct bench_stage *stage, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (strlen(path) >= sizeof(address.sun_path))
		return bench_fail("--turns takes a path of at most %zu bytes",
				  sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	stage->turns = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return (stage->turns >= 0 &&
		connect(stage->turns, (struct sockaddr *)&address, sizeof(address)) == 0) ||
	       bench_fail("nobody hands out turns at '%s': %s", path, strerror(errno));
}

bool bench_await_turn(const struct bench_stage *stage, enum bench_pause pause)
{
	char byte = (char)pause;

	return stage->turns < 0 ||
	       (send(stage->turns, &byte, 1, MSG_NOSIGNAL) == 1 &&
		read(stage->turns, &byte, 1) == 1) ||
	       bench_fail("no more turns are handed out");
}

/* Closes the file. NULL unless it is a page of that size. */
static struct bench_court *map_court(int fd)
{
	struct bench_court *court = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size == sizeof(*court))
		court = mmap(NULL, sizeof(*court), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	return court == MAP_FAILED ? NULL : court;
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

static bool share_court(struct bench_stage *stage, const struct bench_library *library)
{
	int fd = library->rank == 0 ? memfd_create("bench", MFD_CLOEXEC) : -1;
	double told[3] = {0};

	if (fd >= 0 && ftruncate(fd, sizeof(struct bench_court)) == 0 &&
	    (stage->court = map_court(dup(fd)))) {
		stage->court->mark = (uint64_t)bench_clock_us(CLOCK_REALTIME);
		memcpy(told, (double[]){getpid(), fd, (double)stage->court->mark}, sizeof(told));
	}

	bool ok = library->combine(library->self, told, 3, TUTTI_SUM);
	if (ok && library->rank == 1)
		stage->court = map_court(bench_open_theirs((int)told[0], (int)told[1]));

	double missing = !stage->court || stage->court->mark != (uint64_t)told[2];
	ok = ok && library->combine(library->self, &missing, 1, TUTTI_MAX);
	if (fd >= 0)
		close(fd);
	return ok && (!missing || bench_fail("--near needs both ranks on one host"));
}

double bench_round_trip_ns(struct bench_stage *stage, int rank)
{
	double best_us = 0;

	for (int batch = 0; stage->court && batch < PROBE_BATCHES; batch++) {
		double start = bench_clock_us(CLOCK_MONOTONIC);

		for (int trip = 0; trip < PROBE_TRIPS; trip++, stage->hits += 2) {
			for (unsigned spins = 1; stage->court->ball != stage->hits + rank; spins++)
				if (spins > SPINS_BEFORE_YIELD)
					sched_yield();
			/* Relaxed: nothing else is handed over. */
			atomic_store_explicit(&stage->court->ball, stage->hits + rank + 1,
					      memory_order_relaxed);
		}

		double took = bench_clock_us(CLOCK_MONOTONIC) - start;
		best_us = batch && best_us < took ? best_us : took;
	}
	return best_us * 1e3 / PROBE_TRIPS;
}

bool bench_stage_open(struct bench_stage *stage, const struct bench_plan *plan,
		      const struct bench_library *library)
{
	*stage = BENCH_NO_STAGE;
	if (plan->near_ns && library->size != 2)
		return bench_fail("--near needs 2 ranks, not %d", library->size);
	return (!plan->near_ns || share_court(stage, library)) &&
	       (!plan->turns || join_turns(stage, plan->turns));
}

void bench_stage_close(struct bench_stage *stage)
{
	if (stage->court)
		munmap(stage->court, sizeof(*stage->court));
	if (stage->turns >= 0)
		close(stage->turns);
}
