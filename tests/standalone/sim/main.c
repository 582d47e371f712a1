/* The simulator's command line. */
#include "tests/standalone/sim/elastic.h"
#include "tests/standalone/sim/outages.h"
#include "tests/standalone/sim/scale.h"
#include "tests/standalone/sim/scenario.h"
#include "tests/standalone/sim/speed.h"
#include "tests/standalone/sim/traffic.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FAILURES_SHOWN = 10,
	REPLAY_EVERY = 64,  /* one seed in this many is run twice, and must go the same way */
	SEED_SECONDS = 300, /* of real time, against a loop without a system call */
};

#define SEED_MAX ((uint64_t)1 << 62)

static const char usage[] =
	"Usage: tutti_sim seeds FIRST COUNT   Run these seeds\n"
	"       tutti_sim replay SEED         Run one, and show what happens\n"
	"       tutti_sim elastic FIRST COUNT Run these seeds of an elastic job, or show one\n"
	"       tutti_sim recovery N          Measure the recovery of a job of 4 to 16383 ranks\n"
	"       tutti_sim ranks N             Measure a job of 4 to 16384 ranks\n"
	"       tutti_sim speed N BYTES       Time an allreduce on a model of a network\n"
	"       tutti_sim host N BYTES        Count an allreduce's traffic between caches\n";

/* The process ends here, so it matters little that printf is not safe in a handler. */
static void on_crash(int number)
{
	printf("seed %" PRIu64 " %s\n", sim.seed, number == SIGALRM ? "never ends" : "crashes");
	(void)fflush(stdout);
	(void)raise(number);
}

static void name_seed_on_crash(void)
{
	static const int numbers[] = {SIGALRM, SIGABRT, SIGFPE,
#ifndef __SANITIZE_ADDRESS__ /* which has more to say of these, and then aborts */
				      SIGSEGV, SIGBUS
#endif
	};
	static char stack[256 * KIB]; /* for when a fiber's has overflowed */
	struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_ONSTACK};

	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
	for (size_t i = 0; i < LENGTH(numbers); i++)
		sigaction(numbers[i], &action, NULL);
}

static bool replays_exactly(uint64_t seed)
{
	uint64_t fingerprint = sim.fingerprint;
	struct tally_of_runs before = totals;

	if (scenario_run(seed) && sim.fingerprint != fingerprint)
		report_violation("a seed replays exactly", "the second run went another way");
	totals = before;
	return !sim.failed;
}

static void print_totals(uint64_t count, int failures)
{
	const size_t *outcomes = totals.outcomes, *faults = totals.faults;

	printf("%" PRIu64
	       " seeds, %d failed. Calls: %zu ok, %zu invalid, %zu timed out, %zu aborted, "
	       "%zu mismatched, %zu peer lost. Ranks: %zu killed, %zu stopped, %zu quit, %zu "
	       "shrank "
	       "after a loss.\n",
	       count, failures, outcomes[TUTTI_OK], outcomes[TUTTI_INVALID],
	       outcomes[TUTTI_TIMEOUT], outcomes[TUTTI_ABORTED], outcomes[TUTTI_MISMATCH],
	       outcomes[TUTTI_PEER_LOST], faults[FAULT_KILL], faults[FAULT_STOP],
	       faults[FAULT_QUIT], totals.shrinks_after_loss);
	printf("Networks: %zu with a silent host, %zu split, %zu with a deaf host, %zu with a cut "
	       "pair, %zu stalled, %zu with a firewall, %zu short of a rail, %zu paused. "
	       "Connections: %zu reset, %zu with a flipped bit.\n",
	       faults[FAULT_SILENT_HOST], faults[FAULT_PARTITION], faults[FAULT_DEAF_HOST],
	       faults[FAULT_PAIR_CUT], faults[FAULT_STALL], faults[FAULT_FIREWALL],
	       faults[FAULT_RAIL_LOSS], faults[FAULT_PAUSE], accidents.resets, accidents.flips);
}

static bool run_seeds(uint64_t first, uint64_t count)
{
	uint64_t seed = first;
	int failures = 0;

	for (; seed < first + count && failures < FAILURES_SHOWN; seed++) {
		alarm(SEED_SECONDS);
		failures += !scenario_run(seed) ||
			    (seed % REPLAY_EVERY == 0 && !sim.tracing && !replays_exactly(seed));
	}
	print_totals(seed - first, failures);
	if (failures && !sim.tracing)
		puts("To see what happened: tutti_sim replay SEED");
	return failures == 0;
}

static bool run_elastic_seeds(uint64_t first, uint64_t count)
{
	uint64_t seed = first;
	int failures = 0;

	sim.tracing = count == 1;
	for (; seed < first + count && failures < FAILURES_SHOWN; seed++) {
		alarm(SEED_SECONDS);
		failures += !elastic_run(seed);
	}
	printf("%" PRIu64 " seeds, %d failed. ", seed - first, failures);
	elastic_print_totals();
	if (failures && !sim.tracing)
		puts("To see what happened: tutti_sim elastic SEED 1");
	return failures == 0;
}

static uint64_t number(const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end > text && !*end && value >= least && value <= most)
		return value;
	(void)fprintf(stderr, "tutti_sim: '%.32s' is no number from %" PRIu64 " to %" PRIu64 "\n",
		      text, least, most);
	exit(2);
}

int main(int argc, char **argv)
{
	(void)setvbuf(stdout, NULL, _IOLBF, 0);
	name_seed_on_crash();
	if (argc == 4 && !strcasecmp(argv[1], "seeds"))
		return !run_seeds(number(argv[2], 0, SEED_MAX), number(argv[3], 1, SEED_MAX));
	if (argc == 3 && !strcasecmp(argv[1], "ranks"))
		return !scale_run((int)number(argv[2], 4, SIM_RANKS_MAX), false);
	if (argc == 3 && !strcasecmp(argv[1], "recovery"))
		return !scale_run((int)number(argv[2], 4, SIM_RANKS_MAX - 1), true);
	if (argc == 4 && !strcasecmp(argv[1], "elastic"))
		return !run_elastic_seeds(number(argv[2], 0, SEED_MAX),
					  number(argv[3], 1, SEED_MAX));
	if (argc == 4 && !strcasecmp(argv[1], "speed"))
		return !speed_run((int)number(argv[2], 2, SIM_RANKS_MAX),
				  number(argv[3], 4, 64 * MIB));
	if (argc == 4 && !strcasecmp(argv[1], "host"))
		return !traffic_run((int)number(argv[2], 16, 256) / 16 * 16,
				    number(argv[3], 4, MIB) / 4 * 4);
	sim.tracing = argc == 3 && !strcasecmp(argv[1], "replay");
	if (sim.tracing)
		return !run_seeds(number(argv[2], 0, SEED_MAX), 1);
	(void)fputs(usage, stderr);
	return 2;
}
