/* Tuning constants that several files of net/transport/tcp/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_TCP_TUNING_H
#define NET_TRANSPORT_TCP_TUNING_H

#include "runtime/base/units.h"

#define TCP_FRAME_BYTES (512 * KIB)     /* bounds a small frame's wait behind each transfer */
#define TCP_BUFFER_BYTES (128 * KIB)    /* stays in the cache from the read to the reduction */
#define TCP_FIRST_READ_BYTES (33 * KIB) /* up to here, a copy is cheaper than a second read */
#define TCP_LAND_BYTES (16 * KIB)       /* the smallest read directly into a receive buffer */
#define TCP_GATHER_BYTES (2 * KIB)      /* up to here, copy and use send instead of sendmsg */
#define TCP_BORROW_BYTES (64 * KIB)     /* a smaller payload is copied for sending again at once */
#define RAIL_STRIPE_BYTES (64 * KIB)    /* sent on one rail before the next is chosen */

#define PATH_SAMPLE_BYTES (256 * KIB) /* fewer say nothing about the bandwidth */
#define LONG_PATH_BYTES MIB /* from this bandwidth-delay product on, the defaults are too small */

#define FAILOVER_SILENCE (700 * MILLISECOND) /* is enough where there is another rail to try */

/* A link's window is the most that it keeps for sending again, apart from one frame. A rank's links
 * share RESEND_BYTES equally, within these bounds for each. A long path gets a larger window, since
 * an acknowledgement may queue behind data in both directions. */
#define RESEND_BYTES (64 * MIB)
#define WINDOW_LEAST_BYTES (1 * MIB)
#define WINDOW_MOST_BYTES (8 * MIB) /* fills 100 Gbit/s at a round trip of 0.6 ms */
#define WINDOW_ROUND_TRIPS 10
#define WINDOW_LONG_PATH_BYTES (256 * MIB) /* at most */
#define RESEND_BLOCK_BYTES (32 * KIB)

/* Every frame acknowledges. A link that has none to send acknowledges this much, or this late. */
#define ACK_BYTES (WINDOW_LEAST_BYTES / 2)
#define ACK_DELAY (50 * MILLISECOND)

#endif
