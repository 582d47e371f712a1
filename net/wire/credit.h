/* Limits on eager messages, which are sent before their receive is posted and so may have to be
 * buffered. Both ends of a link rely on these limits, so they are part of the wire format. */
#ifndef NET_WIRE_CREDIT_H
#define NET_WIRE_CREDIT_H

#include "runtime/base/units.h"

#define UNEXPECTED_BYTES (64 * MIB) /* a rank's buffer limit, split among its peers */
#define ELASTIC_CREDIT_SHARES \
	8 /* an elastic job, which may grow, splits it at least so many ways */
#define EAGER_TAGGED_BYTES (256 * KIB)   /* beyond this, a rendezvous adds under a tenth */
#define EAGER_COLLECTIVE_BYTES (1 * MIB) /* covers a chunk, whose receive is usually posted */

#endif
