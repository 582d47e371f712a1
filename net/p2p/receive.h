/* The receiving end of messages, as frames drive it. */
#ifndef NET_P2P_RECEIVE_H
#define NET_P2P_RECEIVE_H

#include "net/p2p/transfer.h"

/* These may finish at once, or fail the call. The first is for a collective. With a pace, the
 * message's waiter is the pace's, and the first limit must cover any eager message. */
void transfer_receive(const struct message *message);
void transfer_receive_tagged(const struct message *message, struct pace *pace);

/* Receiving without a transfer. The first shows the peer's next frame, if that is the whole of a
 * message like this one; the peer may be NULL. The second consumes it. */
bool receive_peek(struct peer *peer, const struct frame *like, struct peeked *seen,
		  unsigned *spins);
void receive_consume(struct peer *peer, const struct peeked *seen);

/* False if all members whose frames have yet to come are known to run on other cores. */
bool receive_needs_core(const struct context *context);

struct span receive_landing(struct peer *peer, const struct frame *frame);
bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *cancelled);
bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload);

#endif
