/* Changes of membership. The world and each group that a grow or a recover has made is an overlay:
 * a context over whose links losses, departures and waiting processes are announced. Every other
 * context relies on the overlay from which it descends. So news still spreads when all the
 * processes that started the job are gone. */
#ifndef NET_FAULT_MEMBERSHIP_H
#define NET_FAULT_MEMBERSHIP_H

#include "net/fault/quorum.h"

/* Call this when a context has opened after init. It passes on the news that has come before, and
 * opens the links of an overlay. */
void membership_opened(struct context *context);

/* Marks an overlay as outgrown, on all its members, because a process is waiting to join. */
void membership_announce_waiting(struct context *overlay);
bool membership_on_waiting(struct peer *peer, const struct frame *frame, const void *payload);

/* Call this when a grow or a recover of the context has succeeded with this outcome. */
void membership_supersede(struct context *context, const struct tally *outcome);

/* Call this when a peer has ended. */
void membership_note_end(const struct peer *peer);

/* Whether the member at a context's `rank` is known here to be lost or to have left. */
bool membership_has_lost(const struct context *context, int rank);

/* Whether tutti_group_changed is due on the context. */
bool membership_has_changed(const struct context *context);

/* The task net->sweep, which frees the peers whose entries in the peer table are spent. */
void membership_sweep(struct task *task);

#endif
