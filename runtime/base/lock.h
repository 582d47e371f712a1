/* A mutex and a condition variable. They use futexes directly, because the four pthread calls cost
 * a tenth of a small operation. All zero is the initial state of both. */
#ifndef RUNTIME_BASE_LOCK_H
#define RUNTIME_BASE_LOCK_H

#include <stdatomic.h>
#include <stdint.h>

enum {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_AWAITED /* held, and a thread may be asleep on it */
};

struct lock {
	atomic_uint state;
	atomic_uint contenders; /* waiting threads; a holder that spins unlocks for them */
};

struct condition {
	atomic_uint changes;
	unsigned sleepers;
};

/* Tells the CPU that this thread is spinning. */
static inline void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb"); /* `yield` takes no time, but spin limits count these pauses */
#endif
}

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

static inline void lock_take(struct lock *lock)
{
	if (!atomic_compare_exchange_strong(&lock->state, &(unsigned){LOCK_FREE}, LOCK_HELD))
		lock_wait(lock);
}

static inline void lock_give(struct lock *lock)
{
	if (atomic_exchange(&lock->state, LOCK_FREE) == LOCK_AWAITED)
		lock_wake(lock);
}

/* Both are called with the lock held. condition_wait releases the lock while it sleeps, and may
 * return early. Its deadline is a time from loop_now, or NEVER. */
void condition_wait(struct condition *condition, struct lock *lock, int64_t deadline);
void condition_wake(struct condition *condition);

#endif
