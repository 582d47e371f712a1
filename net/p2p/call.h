/* The interface of this layer for operations. An operation opens a call, sends and receives
 * messages in it, and closes it. struct call is defined in context.h. */
#ifndef NET_P2P_CALL_H
#define NET_P2P_CALL_H

#include "net/p2p/receive.h"
#include "net/p2p/send.h"

/* Both may leave the call failed. A collective takes the context's next sequence number. If
 * `refusal` is not CAUSE_NONE, it does only that, and fails with that cause. */
void call_open_collective(struct call *call, struct context *context, enum cause refusal);
void call_open_tagged(struct call *call, struct context *context, bool survives_revoke);

/* Fails a call whose context is revoked. */
COLD void call_fail_revoked(struct call *call);

/* Uses up a sequence number and fails that collective, when there is no memory even for a call. */
void call_skip(struct context *context);

/* Cancels the call's remaining transfers. Their buffers are not accessed after this returns. */
void call_close(struct call *call);

/* Lets a paced message move up to `limit` bytes. */
void pace_raise(struct pace *pace, size_t limit);

/* Fails every transfer with this peer, in all calls. */
void calls_fail_transfers(struct peer *peer, const struct error_info *error_info);

#endif
