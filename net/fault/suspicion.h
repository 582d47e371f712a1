/* The failure detector for ranks that may be alive. A peer is suspected for as long as no
 * connection to its host can be had. One rank's suspicion is not a loss, because the fault may be
 * its own. So before the host timeout ends, it asks the peers that it still reaches to ping the
 * suspect:
 *
 * - If one of them reaches it, only this pair is cut off from each other, and one of the two goes.
 * - If a rank on another host fails too, the suspect is lost.
 * - With no such witness, the suspect is lost for this host alone: see LOST_ALONE. */
#ifndef NET_FAULT_SUSPICION_H
#define NET_FAULT_SUSPICION_H

#include "net/peer/peer.h"

/* Returns the host timeout in nanoseconds. */
static inline int64_t host_timeout(const struct net *net)
{
	return net->settings.host_timeout_ms * MILLISECOND;
}

/* Reports that a connection or an attempt to connect has failed, after it had been `silent` for
 * that many nanoseconds. This starts a suspicion if there is none. */
void suspicion_raise(struct peer *peer, enum loss why, int64_t silent);

/* The peer's host has answered. */
static inline void suspicion_clear(struct peer *peer)
{
	timer_stop(peer->net->loop, &peer->suspicion.timer);
}

bool suspicion_on_reply(struct peer *witness, const struct frame *frame, const void *payload);

#endif
