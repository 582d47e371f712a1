/* The harness itself: every way in which a rank can go wrong fails its job and leaves nothing. */
#include "tests/harness.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(harness, .timeout = 300);

static void (*misdeed)(void);

static void misbehave_on_rank_1(void)
{
	if (this_rank() == 1 && in_mode(MODE_TCP))
		misdeed();
	meet();
}

static void expect_report(void (*deed)(void), const char *part, int seconds)
{
	misdeed = deed;

	const char *problem = try_job(&(struct job){.ranks = 3,
						    .raw = misbehave_on_rank_1,
						    .modes = seconds ? MODE_TCP : BOTH_TRANSPORTS,
						    .seconds = seconds});
	cr_assert(problem, "the job passed");
	cr_assert(strstr(problem, part) && strstr(problem, "rank 1") && strstr(problem, "tcp"),
		  "%s", problem);
	cr_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "a rank is left");
}

static void fail_a_check(void)
{
	expect_death();
	CHECK_EQ(job_size(), 4);
}

Test(harness, reports_a_failed_check)
{
	expect_report(fail_a_check, "job_size() is 3, not 4", 0);
}

static void crash(void)
{
	raise(SIGKILL);
}

static void exit_early(void)
{
	_exit(0);
}

Test(harness, reports_a_rank_that_ends_early)
{
	expect_report(crash, "signal 9", 0);
	expect_report(exit_early, "status 0", 0);
}

static void hang(void)
{
	stop_rank(1);
}

Test(harness, reports_a_hang)
{
	expect_report(hang, "still running", 1);
}

static void leak(void)
{
	static void *volatile block;

	for (int i = 0; i < 10; i++)
		block = malloc(77);
	CHECK(block);
}

Test(harness, reports_a_leak)
{
#ifndef __SANITIZE_ADDRESS__
	cr_skip_test("only a build with AddressSanitizer finds leaks");
#endif
	expect_report(leak, "leaked", 0);
}

static uint64_t *modes_seen;

static void note_mode(void)
{
	*modes_seen |= (uint64_t)1 << job_mode();
}

Test(harness, runs_each_combination_of_modes)
{
	modes_seen = shared_memory(sizeof(*modes_seen));
	RUN(1, NULL, .raw = note_mode, .modes = MODE_TCP | BOTH_PROGRESS);
	cr_assert_eq(*modes_seen, (uint64_t)1 << (MODE_TCP | MODE_THREAD) |
					  (uint64_t)1 << (MODE_TCP | MODE_CALLER));
	*modes_seen = 0;
	RUN(1, NULL, .raw = note_mode, .modes = EVERY_MODE);

	int wanted = (uring_is_available() ? 8 : 4) / (THINNING > 1 && !full_run() ? 2 : 1);
	cr_assert_eq(__builtin_popcountll(*modes_seen), wanted);
}
