/* Detects oversubscription, which is more runnable threads than cores, by timing sched_yield. */
#ifndef RUNTIME_OVERSUBSCRIPTION_H
#define RUNTIME_OVERSUBSCRIPTION_H

#include "runtime/base/lock.h"
#include "runtime/loop/loop.h"

/* A yield that runs no other thread takes from 0.3 to over 1 us, depending on the CPU's security
 * mitigations. One that switches to another thread and back takes about four times as long. */
#define LONE_YIELD MICROSECOND               /* the first guess at the limit between the two */
#define LONE_YIELD_LONGEST (8 * MICROSECOND) /* the highest limit, if no switches are counted */
#define YIELDS_PER_AUDIT 64                  /* between checks of the limit with getrusage */
#define OVERSUBSCRIBED_YIELDS 8              /* quick yields in a row that end oversubscription */

/* A hog is a thread that keeps the core for a whole time slice when it is yielded to. */
#define HOGGED_YIELD (700 * MICROSECOND) /* the scheduler's shortest time slice */
#define HOGGED_YIELDS 12 /* such yields prove a hog; with 1, 8 ranks on 2 cores lost a third */
#define HOGGING_RANKS 5  /* this many ranks on a CPU make a yield as long as a hog does */
#define HOGGED_PAUSE (50 * MILLISECOND) /* the time without yields that follows */

/* All zero is the initial state. */
struct oversubscription {
	unsigned present; /* above 0 while oversubscribed; a spin then only delays the peers */
	unsigned hogging; /* rises with yields that lose a time slice, and falls with others */
	int64_t no_yield_until; /* sleep until then, since the scheduler favours a woken thread */
	int64_t allowance;      /* added to LONE_YIELD to get the limit on this host */
	unsigned ranks_per_cpu; /* the job's own, or 0 if that is not known */
	unsigned yields;
	unsigned lone_yields; /* quick yields in a row since the host was last oversubscribed */
};

struct yield {
	int64_t began, took;
	bool audited;  /* the kernel's count of context switches was read before and after */
	bool switched; /* that count has changed */
};

/* Marks the host as oversubscribed for good if `quota`, from cpu_quota, is less than one core for
 * each of its `ranks`. Yields cannot show this, since the cores are idle, yet spins use up quota.
 */
void oversubscription_set_quota(struct oversubscription *oversubscription, int64_t quota,
				int ranks);

/* Yields with `lock` released. Returns the time for which other threads ran. */
int64_t oversubscription_yield(struct oversubscription *oversubscription, const struct loop *loop,
			       int64_t now, struct lock *lock);

/* Updates the estimate from one yield, and returns the same. It is separate for the tests. */
int64_t oversubscription_record(struct oversubscription *oversubscription,
				const struct yield *yield);

#endif
