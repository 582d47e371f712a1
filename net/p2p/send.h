/* The sending end of messages, as the peer's queue and frames drive it. */
#ifndef NET_P2P_SEND_H
#define NET_P2P_SEND_H

#include "net/p2p/transfer.h"

/* Sends a message of up to SHORTCUT_BYTES without a transfer: whole and now, or not at
 * all. The peer may be NULL. `repeats` is as in a struct message. */
bool send_at_once(struct peer *peer, struct frame *frame, const void *data, bool repeats);

/* Emits one frame of the send at the head of its peer's queue. Returns what the link did. */
ssize_t send_turn(struct transfer *send);

/* Puts a send that is under way, and may be paused, at the end of the queue. */
void send_resume(struct transfer *send);

/* Undoes whatever a send that is being cancelled has set going. */
void send_retract(struct transfer *send);

bool send_on_ready(struct peer *peer, const struct frame *frame, const void *payload);
bool send_on_ask(struct peer *peer, const struct frame *frame, const void *payload);
bool send_on_refuse(struct peer *peer, const struct frame *frame, const void *payload);

#endif
