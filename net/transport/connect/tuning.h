/* Tuning constants that several files of net/transport/connect/ use, or that tests read or
 * override. */
#ifndef NET_TRANSPORT_CONNECT_TUNING_H
#define NET_TRANSPORT_CONNECT_TUNING_H

#include "runtime/base/units.h"

#define HANDSHAKES_MAX 256 /* accepted connections whose handshake is unfinished */
#define REDIAL_LONGEST (100 * MILLISECOND)

#endif
