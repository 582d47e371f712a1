/* Tuning constants that several files of net/ use, or that tests read or override. */
#ifndef NET_TUNING_H
#define NET_TUNING_H

#include "runtime/base/units.h"

#define FLUSH_BYTES (256 * KIB)    /* bytes for one peer per loop iteration: about 25 us */
#define FLUSH_FRAME_COST (2 * KIB) /* charged against FLUSH_BYTES for each frame */
#define HISTORY 64                 /* finished collectives that a context remembers */
#define EARLY_ERRORS_MAX 16384     /* the limit of net->early_errors */
#define PROBE_AFTER (200 * MILLISECOND)
#define PROOF_TIME (500 * MILLISECOND) /* wait for proof of death; allows a resent FIN */
#define GOODBYE_TIME (900 * MILLISECOND)

/* An attempt to connect that waits this long covers the SYNs that TCP sends at 0, 1 and 3 s. */
#define SYN_RETRY_TIME (3500 * MILLISECOND)

#endif
