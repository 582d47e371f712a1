/* Tag matching: pairs tagged messages with receives, first in, first out.
 *
 * A receive keeps its claim on its message until its call has ended. If the call fails, the message
 * is given back: it becomes an arrival again, and the next receive gets it. */
#ifndef NET_P2P_MATCH_H
#define NET_P2P_MATCH_H

#include "net/p2p/transfer.h"

/* Gives a new receive the oldest message that is here, or else posts it. */
void match_post(struct transfer *receive);

/* Whether no earlier message or receive with the frame's tag would have to go first. */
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

/* The receive that has matched the frame's message and still lacks some of it, or NULL. */
struct transfer *match_find(const struct peer *peer, const struct frame *frame);

/* Copies as much of its arrival into a paced receive as the pace now allows. */
void match_resume(struct transfer *receive);

/* Frees the receives of a call that has ended, and gives their messages back if it has failed. */
void match_close(struct call *call);

/* Where the owner of a pace has to put the first `consumed` bytes of a message that was given back,
 * or NULL if nobody needs them. It then calls match_restored, which drops the message unless the
 * bytes are `intact`. */
char *match_to_restore(const struct pace *pace);
void match_restored(struct pace *pace, const struct message *receive, bool intact);

/* Drops the arrivals that an ended peer will never complete. */
void match_forget_partial(struct peer *peer);

#endif
