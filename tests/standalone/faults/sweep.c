/* Runs the scenario once for each fault that one of its ranks could meet. Every rank has to end
 * with a status, having freed everything, and the other ranks have to recover. */
#include "runtime/base/memory.h"
#include "runtime/runtime.h"
#include "tests/job.h"
#include "tests/process.h"
#include "tests/standalone/faults/inject.h"
#include "tests/standalone/faults/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	BRIEF_MS = 300,   /* a deadline that is expected to pass */
	AMPLE_MS = 30000, /* and one that is not */
	HUNG_SECONDS = 90,
	FIRST_CALLS = 16, /* of a site; a poll is called thousands of times */
	DESCRIPTORS_MAX = 100,
	NO_LIMIT = -1,
};

extern const char __executable_start[];

/* Each transport meets each loop, and each of those meets each kind of progress. */
static const unsigned modes[] = {
	MODE_SHM | MODE_URING | MODE_THREAD,
	MODE_SHM | MODE_EPOLL | MODE_CALLER,
	MODE_TCP | MODE_URING | MODE_CALLER,
	MODE_TCP | MODE_EPOLL | MODE_THREAD,
};

/* One run. */
static struct trial {
	int victim;
	struct fault fault;
	int descriptors; /* that the victim may open */
	bool strikes_init;
} trial;

static struct outcome {
	struct story story;
	bool joined[RANKS_MAX];
	struct census after_init, at_end; /* the victim's */
} * outcome;

static struct {
	struct job job;
	unsigned every, turn;
	int runs, struck, problems;
} sweep;

static struct rlimit limit_descriptors(int count)
{
	struct rlimit before;
	int lowest_free = dup(STDERR_FILENO);

	CHECK(lowest_free >= 0 && close(lowest_free) == 0 && !getrlimit(RLIMIT_NOFILE, &before));
	if (count != NO_LIMIT)
		CHECK(!setrlimit(RLIMIT_NOFILE,
				 &(struct rlimit){(rlim_t)(lowest_free + count), before.rlim_max}));
	return before;
}

/* A full pool keeps nothing, so that every block taken from it is an allocation that can fail. */
static void fill_pool(tutti_runtime *runtime)
{
	runtime_lock(runtime);
	pool_empty(&runtime->pool);
	runtime->pool.kept = 2 * POOL_KEEP_BYTES;
	runtime_unlock(runtime);
}

static void live(const struct census *census)
{
	bool has_rails = in_mode(MODE_TCP) && in_mode(MODE_EPOLL);
	const tutti_config *config =
		TUTTI_CONFIG(.timeout_ms = trial.strikes_init ? BRIEF_MS : AMPLE_MS,
			     .ifname = has_rails ? "lo,lo" : NULL,
			     .log = has_rails ? TUTTI_LOG_OFF : TUTTI_LOG_DEFAULT);
	tutti_group *world;

	note_place(__FILE__, __LINE__);

	tutti_status status = tutti_init(config, &world);
	if (status != TUTTI_OK) {
		CHECK(outcome->story.excused && status != TUTTI_INVALID && !world);
		outcome->story.failed = true;
		return;
	}
	outcome->joined[this_rank()] = true;
	fill_pool(tutti_group_runtime(world));
	if (this_rank() == trial.victim)
		outcome->after_init = *census;
	/* A rank that cannot accept a link is only late, as far as its peer can tell. */
	bool starved = trial.descriptors != NO_LIMIT && trial.strikes_init;
	CHECK_OK(tutti_group_set_timeout(world, starved ? BRIEF_MS : TUTTI_FOREVER));
	scenario_run(world, &outcome->story);

	/* A rank that drops out of the job while it finalizes cannot see its data delivered. */
	status = tutti_finalize(world);
	CHECK(status == TUTTI_OK || (status == TUTTI_PEER_LOST && this_rank() == trial.victim));
}

static void run_rank(void)
{
	static struct census own;
	bool suffers = this_rank() == trial.victim;
	struct census *census = suffers ? &outcome->at_end : &own;
	int descriptors = process_descriptors(""), mappings = process_mappings("-s ");
	struct rlimit limit = limit_descriptors(suffers ? trial.descriptors : NO_LIMIT);

	inject_begin(census, suffers ? trial.fault : (struct fault){0}, &outcome->story.excused);
	live(census);

	long leaked_blocks = inject_end();
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
	CHECK_EQ(leaked_blocks, 0);
	CHECK_EQ(process_descriptors(""), descriptors);
	CHECK_EQ(process_mappings("-s "), mappings);
}

static const char *check_recovery(void)
{
	unsigned others = ((1U << sweep.job.ranks) - 1) & ~(1U << trial.victim);
	const char *problem = NULL;

	for (int rank = 0; rank < sweep.job.ranks; rank++) {
		if (rank == trial.victim)
			continue;
		if (!outcome->joined[rank] || trial.descriptors != NO_LIMIT)
			return NULL;
		if ((outcome->story.survivors[rank] & others) != others)
			problem = "the other ranks did not all survive it together";
	}
	return problem;
}

static void run_trial(const char *name)
{
	const char *site = trial.fault.address;

	memset(outcome, 0, sizeof(*outcome));
	outcome->story.excused = trial.strikes_init;

	const char *problem = try_job(&sweep.job);
	if (!problem)
		problem = check_recovery();
	sweep.runs++;
	sweep.struck += outcome->story.failed;
	sweep.problems += problem != NULL;
	if (problem)
		printf("%s #%d%s (at %#tx) on rank %d in mode %#x: %s\n", name,
		       trial.fault.nth ? (int)trial.fault.nth : trial.descriptors,
		       trial.fault.lasts ? " and later" : "", site ? site - __executable_start : 0,
		       trial.victim, sweep.job.modes, problem);
}

static bool in_sample(void)
{
	return sweep.turn++ % sweep.every == 0;
}

static struct outcome take_census(int victim)
{
	trial = (struct trial){.victim = victim, .descriptors = NO_LIMIT};
	run_trial("no fault");
	return *outcome;
}

static void fail_call(const struct outcome *census, int site, unsigned nth, bool lasts)
{
	trial.fault = (struct fault){census->at_end.sites[site].address, nth, lasts};
	trial.strikes_init = nth <= census->after_init.sites[site].calls;
	if (in_sample())
		run_trial(census->at_end.sites[site].name);
}

static void fail_allocations(int victim)
{
	struct outcome census = take_census(victim);

	CHECK_THAT(census.at_end.sites[0].calls > 0, "allocations are not wrapped");
	for (unsigned nth = 1; nth <= census.at_end.sites[0].calls; nth++) {
		fail_call(&census, 0, nth, false);
		fail_call(&census, 0, nth, true);
	}
}

static void fail_system_calls(int victim)
{
	struct outcome census = take_census(victim);

	CHECK_THAT(census.at_end.count > 1, "system calls are not wrapped");
	for (int site = 1; site < census.at_end.count; site++)
		for (unsigned nth = 1; nth <= census.at_end.sites[site].calls;
		     nth += nth < FIRST_CALLS ? 1 : nth / 2)
			fail_call(&census, site, nth, false);
}

static void run_out_of_descriptors(int victim)
{
	trial = (struct trial){.victim = victim, .strikes_init = true};
	for (; trial.descriptors < DESCRIPTORS_MAX; trial.descriptors++) {
		if (!in_sample())
			continue;
		run_trial("descriptor limit");
		if (!outcome->story.failed)
			return;
	}
	trial.strikes_init = false; /* on a busy machine the brief deadlines may be to blame */
	run_trial("descriptor limit");
}

static const struct kind {
	const char *name;
	void (*sweep)(int victim);
	int ranks;
} kinds[] = {
	{"memory", fail_allocations, 3},
	{"calls", fail_system_calls, RANKS_MAX},
	{"descriptors", run_out_of_descriptors, RANKS_MAX},
};

/* The first rank serves the store and accepts links, and the last one dials. */
static int sweep_mode(const struct kind *kind, unsigned mode)
{
	sweep.job = (struct job){
		.ranks = kind->ranks, .raw = run_rank, .modes = mode, .seconds = HUNG_SECONDS};
	outcome = shared_memory(sizeof(*outcome));
	kind->sweep(0);
	kind->sweep(kind->ranks - 1);
	printf("%s in mode %#x: %d runs, %d with a failed status, %d problems\n", kind->name, mode,
	       sweep.runs, sweep.struck, sweep.problems);
	return sweep.problems > 0;
}

/* The modes run side by side, since a run mostly sleeps. */
static int sweep_modes(const struct kind *kind)
{
	int failures = 0;

	for (size_t i = 0; i < LENGTH(modes); i++) {
		pid_t pid = fork();

		CHECK(pid >= 0);
		if (pid == 0) {
			sweep.turn = (unsigned)i * sweep.every / LENGTH(modes);
			exit(sweep_mode(kind, modes[i]));
		}
	}
	for (int status; wait(&status) > 0;)
		failures += status != 0;
	return failures > 0;
}

int main(int argc, char **argv)
{
	long every = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	sweep.every = (unsigned)every;
	for (size_t i = 0; every > 0 && every <= 10000 && i < LENGTH(kinds); i++)
		if (strcmp(argv[1], kinds[i].name) == 0)
			return sweep_modes(&kinds[i]);
	fputs("Usage: faults memory|calls|descriptors N\nTries every Nth fault; N is 1 to 10000.\n",
	      stderr);
	return 2;
}
