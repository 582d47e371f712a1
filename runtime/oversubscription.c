/* A slow yield means that another thread has run. What counts as slow depends on the cost of a
 * system call on this CPU, so the kernel's count of context switches regularly corrects the
 * limit. */
#include "runtime/oversubscription.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>

#define HOGGED_WEIGHT 4 /* quick yields that cancel one that lost a time slice */

static long switches_so_far(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nivcsw : 0;
}

void oversubscription_set_quota(struct oversubscription *oversubscription, int64_t quota, int ranks)
{
	if (quota >= (int64_t)ranks * 1000)
		return;
	oversubscription->present = OVERSUBSCRIBED_YIELDS;
	oversubscription->no_yield_until = NEVER;
}

int64_t oversubscription_yield(struct oversubscription *oversubscription, const struct loop *loop,
			       int64_t now, struct lock *lock)
{
	struct yield yield = {.audited = oversubscription->yields++ % YIELDS_PER_AUDIT == 0};

	lock_give(lock);

	long switches = yield.audited ? switches_so_far() : 0;
	yield.began = yield.audited ? loop_now(loop) : now;
	sched_yield();
	yield.took = loop_now(loop) - yield.began;
	yield.switched = yield.audited && switches_so_far() != switches;
	lock_take(lock);
	return oversubscription_record(oversubscription, &yield);
}

int64_t oversubscription_record(struct oversubscription *oversubscription,
				const struct yield *yield)
{
	int64_t limit = LONE_YIELD + oversubscription->allowance;
	bool slow = yield->took > limit;

	/* The limit moves in small steps, since an interrupt can make any one yield slow. */
	if (yield->audited && slow != yield->switched) {
		int64_t better = slow ? limit + limit / 4 : limit - limit / 4;

		oversubscription->allowance =
			MIN(MAX(better, LONE_YIELD), LONE_YIELD_LONGEST) - LONE_YIELD;
	}
	if (slow || oversubscription->no_yield_until == NEVER)
		oversubscription->present = OVERSUBSCRIBED_YIELDS;
	else
		oversubscription->present -= oversubscription->present > 0;

	oversubscription->lone_yields =
		oversubscription->present ? 0 : oversubscription->lone_yields + 1;

	/* If many yields lose a whole time slice, the core is shared with a thread that never
	 * yields. */
	if (yield->took <= HOGGED_YIELD * (1 + oversubscription->ranks_per_cpu / HOGGING_RANKS))
		oversubscription->hogging -= oversubscription->hogging > 0;
	else if (oversubscription->hogging < HOGGED_YIELDS * HOGGED_WEIGHT)
		oversubscription->hogging += HOGGED_WEIGHT;
	else
		oversubscription->no_yield_until = MAX(oversubscription->no_yield_until,
						       yield->began + yield->took + HOGGED_PAUSE);
	return MAX(yield->took - limit, 0);
}
