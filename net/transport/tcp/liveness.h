/* A TCP link's liveness connection distinguishes a dead peer from a broken connection.
 *
 * A reset proves nothing: the kernel resets connections on which a dying process leaves data
 * unread, but so do firewalls. This second connection carries at most two bytes after its
 * handshake, so it closes with a FIN when its process ends. A rank that may continue without the
 * peer first sends a DISOWN byte, and one that only wants another connection resets this one. */
#ifndef NET_TRANSPORT_TCP_LIVENESS_H
#define NET_TRANSPORT_TCP_LIVENESS_H

#include "net/peer/peer.h"

struct liveness {
	struct net *net;
	struct link *link;
	/* Runs from the loop when an open connection has ended, with a FIN or an errno. */
	void (*ended)(struct liveness *, int code);
	struct watch watch;
	unsigned rail; /* whose network it uses */
	enum {
		LIVENESS_ABSENT,
		LIVENESS_UNCONFIRMED, /* accepted, but the dialler may have given up on it */
		LIVENESS_OPEN,
		LIVENESS_CLOSED,   /* by a FIN, which proves the peer's death */
		LIVENESS_DISOWNED, /* by the peer, which has ended the link */
		LIVENESS_BROKEN,
	} state;
	bool disowned; /* DISOWN has been sent, and no new connection is accepted */
};

static inline bool liveness_can_adopt(const struct liveness *self)
{
	return self->state < LIVENESS_OPEN && !self->disowned;
}

/* Takes over a connected socket and returns 0, or returns an errno and leaves the socket open. */
int liveness_adopt(struct liveness *self, int fd, unsigned rail, bool dialled);

void liveness_disown(struct liveness *self);

/* Reads what has arrived, and tells whether it proves the peer's death. */
bool liveness_proves_death(struct liveness *self);

/* Ends the connection in a way that proves nothing to the peer. */
void liveness_reset(struct liveness *self);
/* Ends it with a FIN. Unless the peer is disowned, it then counts this rank as dead. */
void liveness_close(struct liveness *self);

#endif
