/* Indirect pings, as in the SWIM protocol: a rank that cannot reach a peer asks others to try. A
 * ping is a TCP connection that is closed at once, so the kernel of a stopped rank answers it too.
 */
#ifndef NET_FAULT_PING_H
#define NET_FAULT_PING_H

#include "net/peer/peer.h"

/* Pings the rank, and answers with a FRAME_PING_REPLY within an eighth of the host timeout. */
bool ping_on_request(struct peer *asker, const struct frame *frame, const void *payload);

/* Stops the pings that a peer has asked for. */
void pings_forget(const struct peer *asker);
void pings_free(struct net *net);

#endif
