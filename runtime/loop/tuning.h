/* Tuning constants that several files of runtime/loop/ use, or that tests read or override. */
#ifndef RUNTIME_LOOP_TUNING_H
#define RUNTIME_LOOP_TUNING_H

#include "runtime/base/units.h"

/* The work in one turn of the loop, which bounds a dispatch and the time that the lock is held. */
#define PASS_EVENTS 64 /* descriptors, and as many timers */
#define PASS_TASKS 4   /* one for each lane of an operation */

/* Deadlines and failures. A mismatch and a loss are to be known within a second. */
#define COARSE_CLOCK_LAG (20 * MILLISECOND) /* two ticks of the slowest kernel */

#endif
