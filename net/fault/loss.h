/* The loss of a rank. Whoever sees its process end, or finds it unreachable (see suspicion.h),
 * declares it lost and floods that over the overlays. A lost rank never returns.
 *
 * A lost rank may still be running, across a network partition. It counts as dead only with proof:
 * its goodbye, or the kernel's report that its process closed the link. A rank that may continue
 * without a peer first disowns it, and then gives it no proof of its own death or of others'. So a
 * rank that has counted towards one side's quorum never counts as dead on the other side. */
#ifndef NET_FAULT_LOSS_H
#define NET_FAULT_LOSS_H

#include "net/p2p/context.h"

void loss_on_broken(struct peer *peer, enum loss why);
/* The peer counts this rank as lost. If it came to that `alone`, it is the peer that goes.
 * `eviction` has `length` bytes at most, and is empty unless this rank was evicted. */
void loss_on_expelled(struct peer *by, bool alone, const char *eviction, size_t length);
bool loss_on_lost(struct peer *peer, const struct frame *frame, const void *payload);
bool loss_on_dead(struct peer *peer, const struct frame *frame, const void *payload);

/* Declares a rank lost that may be running, which may be this one. `reason` says who and why. */
void loss_evict(struct net *net, int rank, const char *reason);
/* Declares a newcomer lost that has given up or died before it had a link to this rank. */
void loss_of_newcomer(struct peer *newcomer, bool is_proven);
/* Opens the links of a new overlay, and tells its members which of them are lost already. */
void loss_announce_all(struct context *overlay);

/* Gives the pending collectives of a lost peer's groups LOSS_GRACE to finish, and then fails them.
 */
void loss_start_grace(struct peer *lost);

/* The task that net_drop_out schedules. */
void loss_drop_out_now(struct task *task);

/* The reason for a loss as text, such as "its host does not answer". */
const char *loss_words(enum loss why);
/* Likewise, but with the reason for an eviction if that is known here. `peer` may be NULL. */
const char *loss_reason(const struct peer *peer, enum loss why);

#endif
