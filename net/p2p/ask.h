/* A rank drops offers that match no receive, so a new receive has to ask for its message. The
 * requests that queue up for a stopped sender are bounded by the number of pending receives. */
#ifndef NET_P2P_ASK_H
#define NET_P2P_ASK_H

#include "net/p2p/transfer.h"

/* Asks the possible senders for the message of a newly posted receive that has found none. */
void ask_for(struct transfer *receive);

/* Records an offer from the peer. It may be dropped, so later receives have to ask again. */
static inline void ask_note_offer(struct peer *peer)
{
	peer->offers_seen++;
	peer->asks = 0;
	peer->asked_all = false;
}

#endif
