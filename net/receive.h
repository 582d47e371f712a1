/* The receiving end of messages, as frames drive it. */
#ifndef NET_RECEIVE_H
#define NET_RECEIVE_H

#include "net/transfer.h"

/* An eager message that came before its receive. Its sender's credit pays for it. */
struct arrival {
	struct list link;
	struct peer *peer;
	struct signature signature;
	uint32_t step;
	uint32_t total, filled;
	char *data;
};

/* Receiving without a transfer. The first shows the peer's next frame, if that is the whole of a
 * message like this one; the peer may be NULL. The second consumes it. */
bool receive_peek(struct peer *peer, const struct frame *like, struct glimpse *seen);
void receive_pass(struct peer *peer, const struct glimpse *seen);

/* False if all members whose frames have yet to come are known to run on other cores. */
bool receive_needs_core(const struct channel *channel);

/* Takes it out of its mailbox, which is left to be tidied. */
void arrival_free(struct arrival *arrival);

/* Drops the arrivals that an ended peer will never complete. */
void receive_forget_partial(struct peer *peer);

/* Tells the sender of a matched receive how much it may send. */
void receive_grant(struct transfer *receive);

/* Tells the sender of a matched receive that is being cancelled. */
void receive_retract(struct transfer *receive);

bool receive_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		     const _Atomic uint16_t *withdrawn);
bool receive_on_offer(struct peer *peer, const struct frame *frame, const void *payload);
bool receive_on_recall(struct peer *peer, const struct frame *frame, const void *payload);

#endif
