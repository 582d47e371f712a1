/* Revoking a context fails all its calls but its agreements, now and later, on every member. The
 * news is flooded over the context's own overlay. */
#ifndef NET_FAULT_REVOCATION_H
#define NET_FAULT_REVOCATION_H

#include "net/p2p/context.h"

/* Revokes the context, unless that has happened. Without memory this rank drops out of the job,
 * which also ends the others' calls. */
void revoke_context(struct context *context, bool recovers, const char *reason);

/* These do nothing unless the context is revoked. */

/* Floods the revocation. Call it when a context opens, since that may have been revoked unborn. */
void revocation_spread(struct context *context);
/* Call this when a member has ended, which may have been before it passed on the revocation. */
void revocation_repeat(struct context *context);
void revocation_tell(const struct context *context, struct peer *peer);

bool revocation_on_frame(struct peer *peer, const struct frame *frame, const void *payload);

#endif
