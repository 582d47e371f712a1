/* Runs the sweeps of standalone/faults: a sample of each, or with TUTTI_TEST_FULL=1 all of it. */
#include "tests/harness.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(faults, .timeout = 300);

static void sweep(char *kind, char *every)
{
	char *arguments[] = {TUTTI_FAULTS, kind, full_run() ? "1" : every, NULL};
	int status;
	pid_t pid;

	cr_assert_eq(posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ), 0);
	cr_assert_eq(waitpid(pid, &status, 0), pid);
	cr_assert_eq(status, 0, "the sweep has found the problems above");
}

Test(faults, a_failed_allocation_gives_a_status)
{
	sweep("memory", "101");
}

Test(faults, a_failed_system_call_gives_a_status)
{
	sweep("calls", "53");
}

Test(faults, a_lack_of_descriptors_gives_a_status)
{
	sweep("descriptors", "13");
}
