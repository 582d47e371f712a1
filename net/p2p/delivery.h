/* A send succeeds once its link has accepted the bytes, which may then still be in a socket. This
 * module remembers, for each peer, how much of its link belongs to operations that have succeeded.
 * Finalize waits for those bytes, and for no others. */
#ifndef NET_P2P_DELIVERY_H
#define NET_P2P_DELIVERY_H

#include "net/p2p/context.h"

void delivery_add(struct call *call, struct peer *peer);

/* The peer's link has just accepted the last byte of one of the call's messages. */
static inline void delivery_note(struct call *call, struct peer *peer)
{
	if (peer->link && peer->link->class->position)
		delivery_add(call, peer);
}

/* The call has ended. If it has succeeded, its messages are due to their peers. */
void delivery_settle(struct call *call);

/* A peer that will not get such data if this rank leaves now, or NULL. */
const struct peer *delivery_failure(const struct net *net);

#endif
