/* The sending side of messages: posts sends, and handles the receiver's control frames. */
#ifndef NET_P2P_SEND_H
#define NET_P2P_SEND_H

#include "net/p2p/transfer.h"

/* These may finish at once, or fail the call. With a pace, message->waiter must be the pace's. */
void transfer_send(const struct message *message);
void transfer_send_paced(const struct message *message, struct pace *pace);

/* The fast path: sends a whole eager message now, without a transfer, or returns false. `peer` may
 * be NULL. `flags` are as in struct post, and `repeats` is as in struct message. */
bool send_at_once(struct peer *peer, struct frame *frame, const void *data, unsigned flags,
		  bool repeats);

/* Moves a paused or queued send to the end of its peer's queue. */
void send_resume(struct transfer *send);

bool send_on_completed(struct peer *peer, uint64_t ticket);
bool send_on_ready(struct peer *peer, const struct frame *frame, const void *payload);
bool send_on_ask(struct peer *peer, const struct frame *frame, const void *payload);
bool send_on_refuse(struct peer *peer, const struct frame *frame, const void *payload);

/* The unfinished tagged send that the frame answers, or NULL. */
struct transfer *send_find(const struct peer *peer, const struct frame *frame);
/* Completes a send whose payload has gone another way. */
void send_complete(struct transfer *send);

#endif
