/* Tuning constants that several files of net/ use, or that tests read or override. */
#ifndef NET_TUNING_H
#define NET_TUNING_H

#include "runtime/base/units.h"

#define FLUSH_BYTES (256 * KIB)    /* for one peer in one turn: about 25 us */
#define FLUSH_FRAME_COST (2 * KIB) /* what a frame counts as, beyond its payload */
#define HISTORY 64                 /* finished collectives that a context remembers */
#define EARLY_ERRORS_MAX 16384     /* errors on calls that this rank has not made */
#define PROBE_AFTER (200 * MILLISECOND)
#define PROOF_TIME (500 * MILLISECOND) /* for proof of a death: time to send a lost FIN again */
#define GOODBYE_TIME (900 * MILLISECOND)

#endif
