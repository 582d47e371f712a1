/* The link from a rank to itself, so that messages to oneself follow the one protocol. */
#ifndef NET_LINK_SELF_H
#define NET_LINK_SELF_H

#include "net/peer.h"

void self_open(struct peer *peer);

#endif
