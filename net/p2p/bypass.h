/* The payload of a paced rendezvous may take another way than the link, such as one between
 * devices. The message is matched as any other. Each end's owner sets its pace's `bypass` to
 * BYPASS_POSSIBLE before it posts, and the pace's task runs whenever the other end changes that
 * state.
 *
 * The OFFER and the READY have the `negotiation` bit if their ends could bypass the link. The
 * sender then keeps its limit at 0, and the two go through the steps of enum bypass_state. Either
 * may give up at any time, which leaves a normal message: the sender by raising its limit, and the
 * receiver by a READY without the bit. Only the receiver decides that the payload has arrived, so a
 * message is still received exactly once. */
#ifndef NET_P2P_BYPASS_H
#define NET_P2P_BYPASS_H

#include "net/p2p/transfer.h"

/* Takes a step, and tells the other end. The pace's transfer must be valid. The receiver takes
 * BYPASS_READY, BYPASS_DONE and BYPASS_NONE, and the sender BYPASS_STARTED. */
void bypass_announce(struct pace *pace, enum bypass_state state);

bool bypass_on_frame(struct peer *peer, const struct frame *frame, const void *payload);

#endif
