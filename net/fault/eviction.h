/* Evicting a rank: on request, or because it holds up a recovery. */
#ifndef NET_FAULT_EVICTION_H
#define NET_FAULT_EVICTION_H

#include "net/fault/agreement.h"

/* Evicts the member at a context's `rank`. `reason` may be NULL. */
void evict_member(const struct context *context, int rank, const char *reason);

/* Evicts the members that have not reported the voter's agreement in straggler query `query`. If
 * the rest would lack a quorum that is needed, it evicts nobody and returns false. */
bool evict_stragglers(const struct context *context, struct voter *voter, uint32_t query,
		      bool needs_quorum, const char *reason);

#endif
