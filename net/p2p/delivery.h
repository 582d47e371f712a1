/* A send succeeds once its link has accepted the bytes, which may then still be in a socket. This
 * module records, for each peer, the link position at which the data of successful operations ends.
 * Finalize waits for that data, and for no other. */
#ifndef NET_P2P_DELIVERY_H
#define NET_P2P_DELIVERY_H

#include "net/p2p/context.h"

void delivery_add(struct call *call, struct peer *peer);

/* Call this when the peer's link has accepted the last byte of one of the call's messages. */
static inline void delivery_note(struct call *call, struct peer *peer)
{
	if (peer->link && peer->link->class->position)
		delivery_add(call, peer);
}

/* Call this when the call has ended. If it succeeded, this advances `due` in its peers. */
void delivery_settle(struct call *call);

/* Returns a peer that would miss data of a successful operation if this rank left now, or NULL. */
const struct peer *delivery_failure(const struct net *net);

#endif
