/* Which ranks have left the job. A refused connection does not tell, because a firewall refuses
 * too. A rank says goodbye only to the peers that it has links to, so those gossip it to the rest.
 */
#ifndef NET_FAULT_DEPARTURES_H
#define NET_FAULT_DEPARTURES_H

#include "net/peer/peer.h"

/* Call this when a peer has ended. */
void departures_note(const struct peer *peer);
bool departures_on_gossip(struct peer *peer, const struct frame *frame, const void *payload);

/* Whether the rank is known to have finalized, or to have left before it had a link. */
bool departures_have(const struct net *net, int world_rank);

/* Whether the rank was a process on this host that has exited. */
bool departures_has_exited(const struct net *net, int rank);

#endif
