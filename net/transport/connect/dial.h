/* Opening a link from this end. */
#ifndef NET_TRANSPORT_CONNECT_DIAL_H
#define NET_TRANSPORT_CONNECT_DIAL_H

#include "net/peer/peer.h"

/* Dials until the peer is open, with all its rails, or ended, unless dial_stop comes first. */
void dial_start(struct peer *peer);
void dial_stop(struct peer *peer);

#endif
