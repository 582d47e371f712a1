/* Gives all tests of a run one time limit, in place of their suites' own. When Criterion 2.4 starts
 * a test whose limit ends before that of a running test, it forgets the latter, which can then hang
 * for ever, and it leaks the record, which fails a sanitized run. --timeout still lowers it. */
#include "tests/rank.h"

#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <criterion/internal/ordered-set.h>

ReportHook(PRE_ALL)(struct criterion_test_set *all)
{
	double seconds = full_run() ? 3600 : 600;

	FOREACH_SET(struct criterion_suite_set * suite, all->suites)
	{
		FOREACH_SET(struct criterion_test * test, suite->tests)
		{
			test->data->timeout = seconds;
		}
	}
}
