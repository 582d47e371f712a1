/* The links of the ofi transport, as its row in the table of transports sees them. */
#ifndef NET_TRANSPORT_OFI_OFI_LINK_H
#define NET_TRANSPORT_OFI_OFI_LINK_H

#include "net/peer/peer.h"

/* Takes over the peer's new link if that is TCP. The first call opens the fabric. */
void ofi_take_over(struct peer *peer);

/* Call this after the last link has closed. */
void ofi_free(struct net *net);

#endif
