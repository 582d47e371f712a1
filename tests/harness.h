/* The one way in which tests start ranks. A test hands RUN a function, which runs on every rank, in
 * a process of its own, between tutti_init and tutti_finalize:
 *
 *	static void sums(tutti_group *world)
 *	{
 *		int32_t x = 1;
 *
 *		CHECK_AWAIT(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL));
 *		CHECK_EQ(x, tutti_size(world));
 *	}
 *
 *	Test(allreduce, sums)
 *	{
 *		RUN(4, sums, .modes = EVERY_MODE);
 *	}
 *
 * Ranks are forked, so they see what the test put in static variables before RUN. They use the
 * checks of rank.h: one of Criterion's would hang them. Under AddressSanitizer a rank fails if it
 * ends with heap memory that no static variable leads to, the test's own included. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "tests/job.h"

#include <criterion/criterion.h>

static inline void run_job(const struct job *job, const char *file, int line)
{
	const char *problem = try_job(job);

	if (problem)
		cr_assert_fail("%s\nin the job at %s:%d", problem, file, line);
}

/* The number of ranks, the body (NULL with .raw), and then any other fields of struct job. */
#define RUN(...) run_job(&(const struct job){.ranks = __VA_ARGS__}, __FILE__, __LINE__)

/* Skips the test unless TUTTI_TEST_FULL=1. */
#define ONLY_IN_FULL_RUN(why) \
	do { \
		if (!full_run()) \
			cr_skip_test("%s; TUTTI_TEST_FULL=1 runs it", why); \
	} while (0)

#endif
