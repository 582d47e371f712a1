/* The slow paths of the lock and the condition variable, which use futexes. */
#include "runtime/base/lock.h"

#include "runtime/base/error.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LOCK_SPINS 200 /* a few microseconds, which is less than a sleep and its wake-up */

/* Preserves errno, because the caller may be about to report it. */
static void futex(atomic_uint *word, int operation, unsigned value, const struct timespec *until)
{
	int before = errno;

	syscall(SYS_futex, word, operation, value, until, NULL, FUTEX_BITSET_MATCH_ANY);
	errno = before;
}

NOINLINE void lock_wait(struct lock *lock)
{
	lock->contenders++;
	for (int i = 0; i < LOCK_SPINS; i++, relax())
		if (atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_FREE &&
		    atomic_compare_exchange_strong(&lock->state, &(unsigned){LOCK_FREE},
						   LOCK_HELD)) {
			lock->contenders--;
			return;
		}
	while (atomic_exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
		futex(&lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED, NULL);
	lock->contenders--;
}

/* Another thread may have freed the lock's memory by now. FUTEX_WAKE is harmless then. */
NOINLINE void lock_wake(struct lock *lock)
{
	futex(&lock->state, FUTEX_WAKE_PRIVATE, 1, NULL);
}

void condition_wait(struct condition *condition, struct lock *lock, int64_t deadline)
{
	struct timespec until = {deadline / SECOND, deadline % SECOND};
	unsigned seen = condition->changes;

	condition->sleepers++;
	lock_give(lock);
	futex(&condition->changes, FUTEX_WAIT_BITSET_PRIVATE, seen,
	      deadline == NEVER ? NULL : &until);
	lock_take(lock);
	condition->sleepers--;
}

NOINLINE void condition_wake(struct condition *condition)
{
	condition->changes++;
	if (condition->sleepers)
		futex(&condition->changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}
