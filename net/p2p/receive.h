/* The receiving side of messages: posts receives, and handles data frames and offers. */
#ifndef NET_P2P_RECEIVE_H
#define NET_P2P_RECEIVE_H

#include "net/p2p/transfer.h"

/* These post a receive, for a collective or a tagged message. They may finish at once, or fail the
 * call. With a pace, message->waiter is the pace's, and the first limit covers any eager
 * message. */
void transfer_receive(const struct message *message);
void transfer_receive_tagged(const struct message *message, struct pace *pace);

/* The fast path, which needs no transfer. This finds the next frame from `peer`, which may be NULL,
 * and leaves it in the link. It expects a payload of `bytes`. */
static inline bool receive_peek_any(struct peer *peer, size_t bytes, struct peeked *seen,
				    unsigned *spins)
{
	return peer && peer->link && peer->link->class->peek &&
	       peer->link->class->peek(peer->link, bytes, seen, spins);
}

/* Whether that frame is a whole message that matches `like`. */
bool receive_matches(const struct peer *peer, const struct frame *like, const struct peeked *seen);

static inline bool receive_peek(struct peer *peer, const struct frame *like, struct peeked *seen,
				unsigned *spins)
{
	return receive_peek_any(peer, like->total, seen, spins) &&
	       receive_matches(peer, like, seen);
}

/* Removes a frame that has matched from its link. */
void receive_consume(struct peer *peer, const struct peeked *seen);

/* False if every other member runs on another core or has a frame waiting: no need to yield. */
bool receive_needs_core(const struct context *context);

struct span receive_destination(struct peer *peer, const struct frame *frame);
bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *cancelled);
bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload);

#endif
