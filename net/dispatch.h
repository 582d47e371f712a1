/* The table that names the handler for each type of frame and each event of a peer. */
#ifndef NET_DISPATCH_H
#define NET_DISPATCH_H

#include "net/peer/peer.h"

extern const struct net_handlers net_handlers;

#endif
