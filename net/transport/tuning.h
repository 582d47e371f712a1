/* Tuning constants that several files of net/transport/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_TUNING_H
#define NET_TRANSPORT_TUNING_H

#include "runtime/base/units.h"

#define LOCAL_FRAME_BYTES (256 * KIB) /* the largest zero-copy frame, or frame to oneself */

#endif
