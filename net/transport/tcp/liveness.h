/* A TCP link's liveness connection tells a dead peer from a broken link.
 *
 * The kernel resets the connections on which a dying process leaves data unread, and a firewall
 * resets connections too, so a reset proves nothing. This second connection carries two bytes at
 * most, and so closes in order when its process ends. A rank that closes it while it lives, or that
 * may go on without the peer, first sends a byte that says so. */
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
	struct timer patience; /* runs from the end of the link until this connection ends too */
	enum {
		LIVENESS_ABSENT,
		LIVENESS_UNCONFIRMED, /* the dialler may have hung up without taking it */
		LIVENESS_OPEN,
		LIVENESS_CLOSED, /* in order, which proves the peer's death */
		LIVENESS_BROKEN,
	} state;
	bool disowned; /* then it has told the peer so, and takes no new connection */
};

/* Takes over a connected socket. Returns 0, or an errno with the socket still the caller's. */
int liveness_adopt(struct liveness *self, int fd, bool dialled);

void liveness_disown(struct liveness *self);

/* The link's own connection has been closed or reset. Reports the peer's loss, within PROOF_TIME.
 */
void liveness_judge(struct liveness *self);

void liveness_close(struct liveness *self);

#endif
