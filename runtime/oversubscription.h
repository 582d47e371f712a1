/* Yielding, and what its duration tells of the other threads that want the core. */
#ifndef RUNTIME_OVERSUBSCRIPTION_H
#define RUNTIME_OVERSUBSCRIPTION_H

#include "runtime/base/lock.h"
#include "runtime/loop/loop.h"

/* All zero is a new one. */
struct oversubscription {
	unsigned present; /* above 0 while cores are short, and a spin only delays the peer */
	unsigned hogging; /* grows with yields that lose a time slice, and shrinks with others */
	int64_t hogged_until; /* until then, sleep instead: a thread that wakes is run first */
	int64_t allowance;    /* by which a yield that runs nobody else outlasts LONE_YIELD here */
	unsigned yields;
};

struct yield {
	int64_t began, took;
	bool audited;  /* the kernel was asked, */
	bool switched; /* and said that another thread has run */
};

/* `ranks` processes on this host share `quota`, from cpu_quota. If that is less than a core each,
 * cores count as short from now on. No yield would show it: the cores are idle, and a spin uses up
 * the time that a peer needs. */
void oversubscription_set_quota(struct oversubscription *oversubscription, int64_t quota,
				int ranks);

/* Yields, without `lock` unless that is NULL. Returns the time that went to other threads. */
int64_t oversubscription_yield(struct oversubscription *oversubscription, const struct loop *loop,
			       int64_t now, struct lock *lock);

/* The part of that which draws the conclusions. */
int64_t oversubscription_record(struct oversubscription *oversubscription,
				const struct yield *yield);

#endif
