/* The limits on eager messages. Both ends of a link rely on them, so they are part of the wire
 * format. */
#ifndef NET_WIRE_CREDIT_H
#define NET_WIRE_CREDIT_H

#include "runtime/base/units.h"

#define UNEXPECTED_BYTES (64 * MIB)      /* that a rank holds at most, shared out among its peers */
#define EAGER_TAGGED_BYTES (64 * KIB)    /* past this, the round trip of an offer hardly shows */
#define EAGER_COLLECTIVE_BYTES (1 * MIB) /* any window, since its receive is usually posted */

#endif
