/* Tag matching: pairs tagged messages with receives, first in, first out.
 *
 * A message is consumed only when the call of its receive succeeds. If the call fails, the message
 * is given back: it becomes an arrival again, and the next receive gets it. */
#ifndef NET_P2P_MATCH_H
#define NET_P2P_MATCH_H

#include "net/p2p/transfer.h"

/* Matches a new receive with the oldest suitable arrival, or else posts it in its mailbox. */
void match_post(struct transfer *receive);

/* Whether no buffered message or posted receive with the tag of `like` has to be matched first. */
static inline bool match_is_idle(const struct peer *peer, const struct frame *like)
{
	return !peer->net->mailboxes.count ||
	       (!mailbox_of(peer, like) &&
		!mailbox_find_tagged(peer->net, like->context, like->key, NULL));
}

/* Each of these takes a tagged frame, and returns false if it is malformed. */
bool match_on_eager(struct peer *peer, const struct frame *frame, const void *payload);
bool match_on_data(struct peer *peer, const struct frame *frame, const void *payload,
		   const _Atomic uint16_t *cancelled);
void match_on_offer(struct peer *peer, const struct frame *frame);
bool match_on_recall(struct peer *peer, const struct frame *frame, const void *payload);

/* The receive that has matched the frame's message and still lacks some of its bytes, or NULL. */
struct transfer *match_find(const struct peer *peer, const struct frame *frame);

/* Copies as much of `receive->arrival` into the receive as its pace allows. */
void match_resume(struct transfer *receive);

/* Completes a paced receive whose payload has come another way. */
void match_complete(struct transfer *receive);

/* Frees the receives of a call that has ended, and gives their messages back if it has failed. */
void match_close(struct call *call);

/* When a paced receive gives its message back, the pace's owner must copy the first `consumed`
 * bytes to the address that match_to_restore returns, unless that is NULL. It then calls
 * match_restored, which drops the message unless the bytes are `intact`. */
char *match_to_restore(const struct pace *pace);
void match_restored(struct pace *pace, const struct message *receive, bool intact);

#endif
