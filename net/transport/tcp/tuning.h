/* Tuning constants that several files of net/transport/tcp/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_TCP_TUNING_H
#define NET_TRANSPORT_TCP_TUNING_H

#include "runtime/base/units.h"

#define TCP_FRAME_BYTES (512 * KIB)     /* bounds a small frame's wait behind each transfer */
#define TCP_BUFFER_BYTES (128 * KIB)    /* stays in the cache from the read to the reduction */
#define TCP_FIRST_READ_BYTES (33 * KIB) /* up to here, a copy is cheaper than a second read */
#define TCP_LAND_BYTES (16 * KIB)       /* the smallest read directly into a receive buffer */
#define TCP_GATHER_BYTES (2 * KIB)      /* up to here, copy and use send instead of sendmsg */
#define RAIL_STRIPE_BYTES (64 * KIB)    /* sent on one rail before the next is chosen */

#endif
