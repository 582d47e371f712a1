/* Error propagation. The failure of a collective floods the group's overlay, and a collective that
 * has stalled probes its peers for a failure that it may have missed. */
#ifndef NET_FAULT_PROPAGATION_H
#define NET_FAULT_PROPAGATION_H

#include "net/p2p/context.h"

/* Probes the peers that a collective is waiting for. */
void probe_peers(struct call *call);

bool propagation_on_probe(struct peer *peer, const struct frame *frame, const void *payload);
bool propagation_on_error_info(struct peer *peer, const struct frame *frame, const void *payload);

#endif
