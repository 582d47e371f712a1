/* Tuning constants that several files of runtime/ use, or that tests read or override. */
#ifndef RUNTIME_TUNING_H
#define RUNTIME_TUNING_H

#include "runtime/base/units.h"

#define FLOOD_POSTS 64 /* posts without a wait, past which they drive too */

/* Spinning. A sleep and its wake-up cost tens of microseconds. */
#define SPIN_WAITING (500 * MICROSECOND)   /* a caller: 0.05% of a second's wait */
#define SPIN_UNATTENDED (50 * MICROSECOND) /* the progress thread, which may share a core */
#define POST_SPIN_POLLS 48 /* inside a post: about 1 us, or four crossings between distant cores \
			    */
#define IDLE_POLLS_PER_CLOCK 32 /* a small operation ends before the first reading */
#define BUSY_POLLS_PER_CLOCK 16

/* Yielding. Alone on a core it takes from 0.3 to over 1 us, by the host's mitigations, and with a
 * switch there and back about four times as long. */
#define LONE_YIELD MICROSECOND               /* at most, until the kernel says otherwise */
#define LONE_YIELD_LONGEST (8 * MICROSECOND) /* for a kernel that counts no switches */
#define YIELDS_PER_AUDIT 64                  /* an audit costs a third of a yield with a switch */
#define OVERSUBSCRIBED_YIELDS 8          /* quick yields after which cores count as plenty again */
#define HOGGED_YIELD (700 * MICROSECOND) /* the scheduler's shortest time slice */
#define HOGGED_YIELDS 12                 /* at 1, 8 ranks on 2 cores lost a third at 2 MiB */
#define HOGGED_PAUSE (50 * MILLISECOND)  /* so finding out again costs under a tenth of the time */

#endif
