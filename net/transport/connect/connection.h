/* A connection is a socket that is being set up as a link, at the dialling or the accepting end. */
#ifndef NET_TRANSPORT_CONNECT_CONNECTION_H
#define NET_TRANSPORT_CONNECT_CONNECTION_H

#include "net/peer/peer.h"
#include "net/socket/acceptor.h"
#include "net/transport/connect/handshake.h"

#define HANDSHAKES_MAX 256 /* accepted connections whose handshake is unfinished */
#define REDIAL_LONGEST (100 * MILLISECOND)

struct connection {
	struct net *net;
	struct peer *peer; /* the peer being dialled; NULL for an accepted connection */
	struct accepted accepted;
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
	int64_t silent_at; /* when the peer is lost if its host answers no attempt, or 0 */

	/* Once the link is open, the dialler adds its further rails (see rails.h) one by one. */
	unsigned rail;
	union address rails[RAILS_MAX]; /* the peer's addresses */
	unsigned failures;              /* on this rail */
};

/* Listens on or connects to the endpoint's Unix socket. Returns a descriptor, or minus an errno. */
int local_socket(const struct endpoint *endpoint, bool listens);

struct connection *connection_new(struct net *net, struct peer *peer, bool local);
void connection_free(struct connection *connection);

/* Starts the handshake on a socket. Returns 0, or closes the socket and returns an errno. */
int connection_attach(struct connection *connection, int fd, const struct endpoint *acceptor,
		      void (*ready)(struct watch *, unsigned));
void connection_detach(struct connection *connection);

/* Turns the socket into a link and returns 0, or returns an errno; the caller then closes it. */
int connection_link(struct connection *connection, int rank, struct link **link);

#endif
