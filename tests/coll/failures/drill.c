/* Trials that may fail, and the titles of ranks. */
#include "tests/coll/failures/drill.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	SCRIBBLE = 0x5c
};

/* Memory from malloc whose whole pages are unmapped, and whose ends are scribbled on. */
static struct remains {
	char *start, *end, *hole, *hole_end;
} remains[32];
static size_t remains_count;

struct call drill_call(uint64_t *state, struct variant variant, int size, size_t bytes)
{
	struct call call = call_random(state, variant, size);
	bool whole = call.kind == TUTTI_KIND_ALLREDUCE || call.kind == TUTTI_KIND_REDUCE ||
		     call.kind == TUTTI_KIND_BROADCAST || kind_scans(call.kind);

	call.parts += !call.parts;
	call.memory = draw(state, MEMORIES);
	call.count = 1 + bytes / element_size(&call) / call.parts / (whole ? 1 : (size_t)size);
	return call;
}

/* A mapping in its place keeps the addresses from being used again. */
static void remap_hole(const struct remains *old, int protection)
{
	if (old->hole < old->hole_end)
		CHECK(mmap(old->hole, (size_t)(old->hole_end - old->hole), protection,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == old->hole);
}

void drill_tidy(void)
{
	while (remains_count) {
		const struct remains *old = &remains[--remains_count];

		for (const char *at = old->start; at < old->hole; at++)
			CHECK_EQ(*at, SCRIBBLE);
		for (const char *at = old->hole_end; at < old->end; at++)
			CHECK_EQ(*at, SCRIBBLE);
		remap_hole(old, PROT_READ | PROT_WRITE);
		free(old->start);
	}
}

static void unmap(char *start, size_t bytes)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), head = -(uintptr_t)start % page;
	struct remains old = {start, start + bytes, start, start};

	if (remains_count == LENGTH(remains))
		drill_tidy();
	if (bytes >= head + page) {
		old.hole = start + head;
		old.hole_end = old.hole + (bytes - head) / page * page;
	}
	remap_hole(&old, PROT_NONE);
	remains[remains_count++] = old;
}

static void take_away(const struct trial *trial)
{
	memset(trial->arena, SCRIBBLE, trial->bytes);
	if (trial->call.memory == SHARED_BY_ALL ||
	    (trial->call.memory == SHARED_BY_SOME && trial->rank % 2))
		tutti_free(trial->group, trial->arena);
	else
		unmap(trial->arena, trial->bytes);
}

struct outcome drill_finish(struct trial *trial)
{
	struct outcome outcome = {tutti_wait(trial->future, TUTTI_FOREVER), ""};

	if (outcome.status == TUTTI_OK) {
		char *copy = malloc(trial->bytes);

		CHECK(copy);
		memcpy(copy, trial->arena, trial->bytes);
		take_away(trial);
		trial->arena = copy;
		trial->call.memory = ORDINARY;
		trial_finish(trial);
		return outcome;
	}
	take_away(trial);
	snprintf(outcome.message, sizeof(outcome.message), "%s", tutti_future_error(trial->future));
	tutti_release(trial->future);
	free(trial->expected);
	free(trial->in.places);
	free(trial->out.places);
	free(trial);
	return outcome;
}

bool drill_samples(size_t index)
{
	return full_run() || index % 4 == (size_t)in_mode(MODE_EPOLL) * 2 + in_mode(MODE_CALLER);
}

/* At the end of the scratch memory, whose beginning is the tests' own. */
static _Atomic pid_t *pids(void)
{
	return (_Atomic pid_t *)job_scratch() + JOB_SCRATCH_BYTES / sizeof(pid_t) - JOB_RANKS;
}

void sign_in(void)
{
	pids()[this_rank()] = getpid();
}

const char *title_of(const tutti_group *group, int world_rank, const tutti_group *world)
{
	static char title[128];
	char host[48] = "", also[32] = "";
	int rank = tutti_group_translate(world, world_rank, group);

	gethostname(host, sizeof(host) - 1);
	if (rank != world_rank)
		snprintf(also, sizeof(also), "world rank %d, ", world_rank);
	snprintf(title, sizeof(title), "rank %d (%s%s, pid %d)", rank, also, host,
		 pids()[world_rank]);
	return title;
}

tutti_group *subgroup_of(tutti_group *world, const char *name, const int *ranks, size_t n)
{
	tutti_group *group;

	CHECK_AWAIT(tutti_group_create(world, ranks, n, &group, TUTTI_OPTIONS(.name = name)));
	return group;
}

void check_group_works(tutti_group *group)
{
	int32_t size = tutti_size(group), sum = tutti_rank(group) + 1;

	CHECK_AWAIT(tutti_allreduce(group, &sum, &sum, 1, TUTTI_I32, TUTTI_SUM,
				    TUTTI_OPTIONS(.timeout_ms = TUTTI_FOREVER)));
	CHECK_EQ(sum, size * (size + 1) / 2);
}
