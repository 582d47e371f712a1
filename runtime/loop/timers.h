/* Timers in order of deadline. The heap is intrusive, so starting a timer cannot fail. */
#ifndef RUNTIME_LOOP_TIMERS_H
#define RUNTIME_LOOP_TIMERS_H

#include "runtime/base/units.h"

/* All zero is a stopped timer. */
struct timer {
	int64_t deadline; /* nanoseconds on the loop's clock */
	void (*fire)(struct timer *);
	struct timer *child, *next;
	struct timer **from; /* the pointer that points to this timer; NULL while stopped */
};

struct timers {
	struct timer *first;
};

void timers_add(struct timers *timers, struct timer *timer);
void timers_remove(struct timers *timers, struct timer *timer);

#endif
