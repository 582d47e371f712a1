/* Runs the simulator of tests/standalone/sim, which prints the seed of whatever fails. */
#include "tests/harness.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(simulation, .timeout = 600);

/* The simulator's summary goes to this process's output, as its failures do. */
static void simulate(const char *command, const char *first, const char *second)
{
	const char *arguments[] = {TUTTI_SIM, command, first, second, NULL};
	pid_t pid;
	int status;

	cr_assert_eq(posix_spawn(&pid, TUTTI_SIM, NULL, NULL, (char **)arguments, environ), 0);
	cr_assert_eq(waitpid(pid, &status, 0), pid);
	cr_assert_eq(status, 0, "%s %s failed", TUTTI_SIM, command);
}

Test(simulation, the_promises_hold_for_every_seed)
{
	simulate("seeds", "0", full_run() ? "100000" : THINNING > 1 ? "1000" : "2000");
}

Test(simulation, costs_grow_like_the_logarithm_of_the_ranks)
{
	simulate("ranks", full_run() ? "1024" : "256", NULL);
}

Test(simulation, an_elastic_job_regains_its_size_and_never_splits)
{
	simulate("elastic", "0", full_run() ? "100000" : "500");
}

Test(simulation, a_recovery_costs_like_the_logarithm_of_the_ranks)
{
	simulate("recovery", full_run() ? "4096" : "64", NULL);
}

Test(simulation, sums_are_right_on_a_timed_network)
{
	simulate("speed", "6", "40000");
}

Test(simulation, an_allreduce_on_many_cores_copies_no_more_than_it_must)
{
	simulate("host", "64", "8");
	simulate("host", "32", "32768");
}
