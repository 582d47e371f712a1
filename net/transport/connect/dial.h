/* Opens or resumes a link by connecting to the peer's listener. */
#ifndef NET_TRANSPORT_CONNECT_DIAL_H
#define NET_TRANSPORT_CONNECT_DIAL_H

#include "net/peer/peer.h"

/* Dials until the link is open with all its connections, the peer has ended, or dial_stop is
 * called. */
void dial_start(struct peer *peer);
void dial_stop(struct peer *peer);

#endif
