/* A connection: a socket on its way to being a link, at the dialling or the accepting end. */
#ifndef NET_TRANSPORT_CONNECT_CONNECTION_H
#define NET_TRANSPORT_CONNECT_CONNECTION_H

#include "net/peer/peer.h"
#include "net/transport/connect/handshake.h"

struct connection {
	struct net *net;
	struct peer *peer; /* whom we dial; NULL for a stranger who has dialled us */
	struct list link;  /* a stranger's, in the listener's list */
	struct watch watch;
	struct timer timer;
	struct handshake handshake;
	enum {
		CONNECTING,
		CHALLENGED,
		ANSWERED
	} awaits;
	bool local;
	int64_t backoff;
	int64_t silent_at; /* when a host that has not answered any attempt is lost; else 0 */

	/* Once the link is open, the dialler goes on to add its further rails, one by one. */
	unsigned rail;
	union address rails[RAILS_MAX]; /* the peer's */
	unsigned failures;              /* on this rail */
};

/* The Unix socket of the endpoint's rank. Returns a descriptor, or minus an errno. */
int local_socket(const struct endpoint *endpoint, bool listens);

/* NULL if memory has run out. */
struct connection *connection_new(struct net *net, struct peer *peer, bool local);
void connection_free(struct connection *connection);

/* Starts the handshake on a socket. Returns 0, or an errno after it has closed the socket. */
int connection_attach(struct connection *connection, int fd, const struct endpoint *acceptor,
		      void (*ready)(struct watch *, unsigned));
void connection_detach(struct connection *connection);

/* Returns 0 when the link has the socket, and else an errno, with the socket left to close. */
int connection_link(struct connection *connection, int rank, struct link **link);

#endif
