/* The link from a rank to itself, so that messages to oneself follow the one protocol. */
#ifndef NET_TRANSPORT_SELF_SELF_H
#define NET_TRANSPORT_SELF_SELF_H

#include "net/p2p/peer.h"

void self_open(struct peer *peer);

#endif
