/* A TCP link's liveness connection distinguishes a dead peer from a broken link.
 *
 * A reset proves nothing: the kernel resets connections on which a dying process leaves data
 * unread, but so do firewalls. This second connection carries at most two bytes, so it closes with
 * a FIN when its process ends. A rank that closes it while still alive, or that may continue
 * without the peer, first sends a DISOWN byte. */
#ifndef NET_TRANSPORT_TCP_LIVENESS_H
#define NET_TRANSPORT_TCP_LIVENESS_H

#include "net/peer/peer.h"

enum {
	LIVENESS_RAIL = RAILS_MAX /* the `rail` of its handshake */
};

struct liveness {
	struct net *net;
	struct link *link;
	struct watch watch;
	struct timer proof_timer; /* limits the wait for this connection to end after the link */
	enum {
		LIVENESS_ABSENT,
		LIVENESS_UNCONFIRMED, /* accepted, but the dialler may have given up on it */
		LIVENESS_OPEN,
		LIVENESS_CLOSED, /* by a FIN, which proves the peer's death */
		LIVENESS_BROKEN,
	} state;
	bool disowned; /* DISOWN has been sent, and no new connection is accepted */
};

/* Takes over a connected socket and returns 0, or returns an errno and leaves the socket open. */
int liveness_adopt(struct liveness *self, int fd, bool dialled);

void liveness_disown(struct liveness *self);

/* Call this when the link's data connection ends. It calls peer_broken within PROOF_TIME. */
void liveness_judge(struct liveness *self);

void liveness_close(struct liveness *self);

#endif
