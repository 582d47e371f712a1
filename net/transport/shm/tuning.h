/* Tuning constants that several files of net/transport/shm/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_SHM_TUNING_H
#define NET_TRANSPORT_SHM_TUNING_H

#include "runtime/base/units.h"

#define SHM_RING_BYTES (32 * KIB) /* over twice the longest control frame */
#define SHM_CELL_BYTES KIB        /* a cell is a tenth faster at 1 KiB, and a slot is faster at 2 */
#define SHM_CLAIM_LINES 4         /* saves 25% from 32 to 128 B between distant cores */
#define SHM_SMALL_BYTES (6 * KIB) /* reusing slots is a tenth faster at 4 KiB, and slower at 8 */
#define SHM_SLOT_BYTES (64 * KIB) /* one chunk of a collective */
#define SHM_ZERO_COPY_BYTES (32 * KIB) /* copying this much takes longer than a rendezvous */
#define SHM_SLOTS 32                   /* together they must not fit in a core's own cache */
#define SHM_SLOTS_PER_PEER 8           /* two per pipeline slot; a stopped peer holds no more */
#define SHM_SPARE_RINGS 256 /* for an elastic job's newcomers; an unused ring has no pages */

#endif
