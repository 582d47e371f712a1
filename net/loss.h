/* Lost ranks. Whoever sees a link break floods the news over the world's overlay, and a rank that
 * is lost stays lost. */
#ifndef NET_LOSS_H
#define NET_LOSS_H

#include "net/peer.h"

bool loss_on_lost(struct peer *peer, const struct frame *frame, const void *payload);

/* Declares a peer lost on the word of another rank. */
void loss_hear(struct peer *peer, enum loss why);

/* Gives the pending collectives of a lost peer's groups LOSS_GRACE to finish, and then fails them.
 */
void loss_start_grace(struct peer *lost);

/* Takes this rank out of the job, when it cannot keep the protocol's promises, as without memory
 * for a message that it has to accept. All its work fails, and the others see a loss. */
COLD void loss_collapse(struct net *net, enum cause cause, int rank, int code);
void loss_collapse_now(struct task *task);

/* Why a rank is lost, as in "its host does not answer". */
const char *loss_words(enum loss why);

#endif
