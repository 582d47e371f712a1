/* The receiving end of messages, as frames drive it. */
#ifndef NET_P2P_RECEIVE_H
#define NET_P2P_RECEIVE_H

#include "net/p2p/transfer.h"

/* Receiving without a transfer. The first shows the peer's next frame, if that is the whole of a
 * message like this one; the peer may be NULL. The second consumes it. */
bool receive_peek(struct peer *peer, const struct frame *like, struct peeked *seen,
		  unsigned *spins);
void receive_pass(struct peer *peer, const struct peeked *seen);

/* False if all members whose frames have yet to come are known to run on other cores. */
bool receive_needs_core(const struct context *context);

bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *withdrawn);
bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload);

#endif
