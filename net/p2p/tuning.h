/* Tuning constants that several files of net/p2p/ use, or that tests read or override. */
#ifndef NET_P2P_TUNING_H
#define NET_P2P_TUNING_H

#include "runtime/base/units.h"

#define RUN_AHEAD_BYTES (4 * MIB) /* eager bytes in flight; several full pipelines */
#define RUN_AHEAD_SMALL (4 * KIB) /* messages up to this size ignore RUN_AHEAD_BYTES */
#define RUN_AHEAD_ROUND_TRIPS 4   /* of data, if that is more: credit takes its time to return */
#define PATIENCE 1024             /* small frames that may overtake a frame of a large message */
#define SPARE_ASKS 64             /* see ask.c; this many fill an eighth of a shm ring */
#define TOMBSTONES 512            /* closed contexts that are remembered: 200 KiB at most */

#endif
