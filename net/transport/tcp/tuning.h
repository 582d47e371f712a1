/* Tuning constants that several files of net/transport/tcp/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_TCP_TUNING_H
#define NET_TRANSPORT_TCP_TUNING_H

#include "runtime/base/units.h"

#define TCP_FRAME_BYTES (512 * KIB)     /* the most that a small frame waits behind, per transfer */
#define TCP_BUFFER_BYTES (128 * KIB)    /* stays in the cache between the read and the reduction */
#define TCP_FIRST_READ_BYTES (33 * KIB) /* up to here, a second read costs more than a copy */
#define TCP_LAND_BYTES (16 * KIB)       /* the least that is read straight into place */
#define TCP_GATHER_BYTES (2 * KIB)      /* copied behind its header, for send in place of sendmsg */
#define RAIL_STRIPE_BYTES (64 * KIB)    /* on one connection of several */

#endif
