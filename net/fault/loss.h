/* Lost ranks. Whoever sees a link break floods the news over the world's overlay, and a rank that
 * is lost stays lost.
 *
 * A lost rank may still live, on the other side of a partition. It counts as dead only with proof:
 * its goodbye, or the kernel's word that its process has closed its link. A rank that may go on
 * without a peer first disowns it, and then neither gives it proof of its own end nor passes on
 * that of others. So a rank that has counted towards one side's quorum is never dead to the other
 * side. */
#ifndef NET_FAULT_LOSS_H
#define NET_FAULT_LOSS_H

#include "net/peer/peer.h"

void loss_on_broken(struct peer *peer, enum loss why);
bool loss_on_lost(struct peer *peer, const struct frame *frame, const void *payload);
bool loss_on_dead(struct peer *peer, const struct frame *frame, const void *payload);

/* Gives the pending collectives of a lost peer's groups LOSS_GRACE to finish, and then fails them.
 */
void loss_start_grace(struct peer *lost);

/* The task that net_drop_out schedules. */
void loss_drop_out_now(struct task *task);

/* Why a rank is lost, as in "its host does not answer". */
const char *loss_words(enum loss why);

#endif
