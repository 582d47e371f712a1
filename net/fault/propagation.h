/* Error propagation. The failure of a collective is flooded over the group's overlay. In case that
 * frame is dropped, a stalled collective probes its peers, which reply with any failure. */
#ifndef NET_FAULT_PROPAGATION_H
#define NET_FAULT_PROPAGATION_H

#include "net/p2p/context.h"

/* Sends a FRAME_PROBE to the peers that a collective is waiting for. */
void probe_peers(struct call *call);

bool propagation_on_probe(struct peer *peer, const struct frame *frame, const void *payload);
bool propagation_on_error_info(struct peer *peer, const struct frame *frame, const void *payload);

#endif
