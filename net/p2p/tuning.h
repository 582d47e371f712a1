/* Tuning constants that several files of net/p2p/ use, or that tests read or override. */
#ifndef NET_P2P_TUNING_H
#define NET_P2P_TUNING_H

#include "runtime/base/units.h"

#define RUN_AHEAD_BYTES (4 * MIB) /* of windows: several times what the lanes need */
#define RUN_AHEAD_SMALL (4 * KIB) /* messages up to this may use all the credit */
#define SPARE_ASKS 64             /* for receives that have ended: an eighth of a ring */
#define TOMBSTONES 512 /* closed contexts whose late frames are recognised: 200 KiB at most */

#endif
