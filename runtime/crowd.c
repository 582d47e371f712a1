/* A yield that takes a while has run another thread. How long that is depends on what the CPU's
 * mitigations add to a system call, so now and then the kernel's own count corrects the limit. */
#include "runtime/crowd.h"

#include "runtime/span.h"
#include "runtime/tuning.h"

#include <sched.h>
#include <sys/resource.h>

static long switches_so_far(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nivcsw : 0;
}

void crowd_ration(struct crowd *crowd, int64_t quota, int ranks)
{
	if (quota >= (int64_t)ranks * 1000)
		return;
	crowd->present = CROWDED_MEMORY;
	crowd->hogged_until = NEVER;
}

int64_t crowd_yield(struct crowd *crowd, const struct loop *loop, int64_t now, struct lock *lock)
{
	struct yield yield = {.audited = crowd->yields++ % YIELDS_PER_AUDIT == 0};

	if (lock)
		lock_give(lock);

	long switches = yield.audited ? switches_so_far() : 0;
	yield.began = yield.audited ? loop_now(loop) : now;
	sched_yield();
	yield.took = loop_now(loop) - yield.began;
	yield.switched = yield.audited && switches_so_far() != switches;
	if (lock)
		lock_take(lock);
	return crowd_judge(crowd, &yield);
}

int64_t crowd_judge(struct crowd *crowd, const struct yield *yield)
{
	int64_t limit = LONE_YIELD + crowd->allowance;
	bool slow = yield->took > limit;

	/* By steps, since an interrupt can make one yield as long as it likes. */
	if (yield->audited && slow != yield->switched) {
		int64_t better = slow ? limit + limit / 4 : limit - limit / 4;

		crowd->allowance = MIN(MAX(better, LONE_YIELD), LONE_YIELD_LONGEST) - LONE_YIELD;
	}
	if (slow || crowd->hogged_until == NEVER)
		crowd->present = CROWDED_MEMORY;
	else
		crowd->present -= crowd->present > 0;

	/* Many that take a whole time slice have met a thread that will not yield back. */
	if (yield->took <= HOGGED_YIELD)
		crowd->hogging -= crowd->hogging > 0;
	else if (crowd->hogging < HOGGED_YIELDS * HOGGED_WEIGHT)
		crowd->hogging += HOGGED_WEIGHT;
	else
		crowd->hogged_until =
			MAX(crowd->hogged_until, yield->began + yield->took + HOGGED_PAUSE);
	return MAX(yield->took - limit, 0);
}
