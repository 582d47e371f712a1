/* What the durations of yields are taken to mean, on modelled hosts. */
#include "runtime/oversubscription.h"

#include <criterion/criterion.h>

TestSuite(oversubscription, .timeout = 60);

enum {
	SETTLING = 20 * YIELDS_PER_AUDIT
};

/* Returns after how many of those yields the host counted as oversubscribed. */
static int yield_often(struct oversubscription *oversubscription, int times, int64_t took,
		       bool switches)
{
	int oversubscribed = 0;

	for (int i = 0; i < times; i++) {
		bool audited = oversubscription->yields++ % YIELDS_PER_AUDIT == 0;

		oversubscription_record(oversubscription,
					&(struct yield){.took = took,
							.audited = audited,
							.switched = audited && switches});
		oversubscribed += oversubscription->present > 0;
	}
	return oversubscribed;
}

Test(oversubscription, a_slow_system_call_is_not_taken_for_another_thread)
{
	static const int64_t lone[] = {300, 990, 1040, 2000, 6000};

	for (size_t i = 0; i < sizeof(lone) / sizeof(*lone); i++) {
		struct oversubscription oversubscription = {0};

		yield_often(&oversubscription, SETTLING, lone[i], false);
		cr_assert_eq(yield_often(&oversubscription, 1000, lone[i], false), 0);
		cr_assert_eq(yield_often(&oversubscription, 1000, 4 * lone[i], true), 1000);
		cr_assert_eq(yield_often(&oversubscription, 1000, lone[i], false),
			     OVERSUBSCRIBED_YIELDS - 1);
	}
}

Test(oversubscription, a_limit_that_interrupts_have_raised_comes_down_again)
{
	struct oversubscription oversubscription = {0};

	yield_often(&oversubscription, SETTLING, 200 * MICROSECOND, false);
	cr_assert_eq(LONE_YIELD + oversubscription.allowance, LONE_YIELD_LONGEST);
	yield_often(&oversubscription, SETTLING, 1500, true);
	cr_assert_eq(yield_often(&oversubscription, 1000, 1500, true), 1000);
}

Test(oversubscription, only_many_lost_time_slices_turn_yields_off)
{
	struct oversubscription oversubscription = {0};

	yield_often(&oversubscription, HOGGED_YIELDS, 3 * MILLISECOND, true);
	cr_assert_eq(oversubscription.no_yield_until, 0);
	yield_often(&oversubscription, 1, 3 * MILLISECOND, true);
	cr_assert_eq(oversubscription.no_yield_until, 3 * MILLISECOND + HOGGED_PAUSE);
}

Test(oversubscription, a_quota_below_a_core_for_each_rank_makes_cores_short_for_good)
{
	struct oversubscription oversubscription = {0};

	oversubscription_set_quota(&oversubscription, 4000, 4);
	cr_assert(!oversubscription.present && !oversubscription.no_yield_until);
	oversubscription_set_quota(&oversubscription, 3999, 4);
	cr_assert_eq(yield_often(&oversubscription, 1000, 300, false), 1000);
	yield_often(&oversubscription, 1000, 2 * HOGGED_YIELD, true);
	cr_assert_eq(oversubscription.no_yield_until, NEVER);
}
