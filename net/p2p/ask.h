/* Asking for messages that may wait at their senders. A sender that is stopped answers nothing, and
 * still what piles up for it is bounded by the receives that are pending. */
#ifndef NET_P2P_ASK_H
#define NET_P2P_ASK_H

#include "net/p2p/transfer.h"

/* For a receive that has just been posted, and has found no message. */
void ask_for(struct transfer *receive);

/* An offer has come, so the next receive may have missed it. */
static inline void ask_note_offer(struct peer *peer)
{
	peer->offers_seen++;
	peer->asks = 0;
	peer->asked_all = false;
}

#endif
