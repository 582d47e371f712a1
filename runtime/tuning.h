/* The constants of spinning that other layers read, or that the simulator overrides. */
#ifndef RUNTIME_TUNING_H
#define RUNTIME_TUNING_H

#include "runtime/base/units.h"

#define FLOOD_POSTS 64       /* after this many posts without a wait, posts drive the loop too */
#define POST_SPIN_POLLS 48   /* about 1 us, or four cache-line transfers between distant cores */
#define FLOOD_SPIN_POLLS 256 /* longer than a peer needs for an operation that is not in cache */

/* How long an idle spin lasts. A sleep and its wake-up cost tens of microseconds. */
#define SPIN_WAITING (500 * MICROSECOND) /* the first spin of a wait */
#define SPIN_LEARNED (4 * MILLISECOND)   /* the same, if recent waits have ended within this time */
#define SPIN_UNATTENDED (50 * MICROSECOND) /* later spins, and those of the progress thread */

/* Each wake-up from standby takes a caller's core for up to 15 us. So the period doubles, up to the
 * longest, for as long as callers post only small work and leave none of it behind. */
#define STANDBY_PERIOD MILLISECOND
#define LONGEST_STANDBY_PERIOD (8 * MILLISECOND)

/* While callers are busy, each step of a newcomer's handshake waits for such a wake-up. So in an
 * elastic job the period does not double, and a new connection shortens the next few periods. */
#define HANDSHAKE_PERIOD (100 * MICROSECOND)
#define HANDSHAKE_PERIODS 30

#define BATCHED_COPY_BYTES (16 * KIB) /* a smaller copy is quicker than handing over the lock */

/* Polls between readings of the clock. A small operation ends before the first reading. */
#define IDLE_POLLS_PER_CLOCK 32
#define BUSY_POLLS_PER_CLOCK 16

#endif
