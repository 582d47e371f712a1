/* A connection is a socket that is being set up for a link, at the dialling or the accepting end.
 */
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
	struct handshake handshake;
	bool local;

	/* The rest is for the dialler, which makes one attempt at a time. */
	struct timer timer;
	enum {
		AWAITS_CONNECT,
		AWAITS_HELLO,
		AWAITS_TLS,
		AWAITS_ANSWER
	} awaits;
	enum role role;
	unsigned rail;
	int64_t began_at; /* this attempt */
	int64_t backoff;
	unsigned failures; /* in this role, and for ROLE_RAIL on this rail */
	unsigned passes;   /* over the connections that the link lacks */
	bool was_refused_locally;
};

/* Listens on or connects to the endpoint's Unix socket. Returns a descriptor, or minus an errno. */
int local_socket(const struct endpoint *endpoint, bool listens);

struct connection *connection_new(struct net *net, struct peer *peer, bool local);
void connection_free(struct connection *connection);

/* Starts the handshake on a socket. Returns 0, or closes the socket and returns an errno. */
int connection_attach(struct connection *connection, int fd, const struct endpoint *acceptor,
		      void (*ready)(struct watch *, unsigned));
void connection_detach(struct connection *connection);
void connection_keep_alive(const struct connection *connection);

/* These hand the socket to the peer's link after the handshake, or close it and return an errno. */

/* Makes a shared-memory link, which the caller then opens or closes. */
int connection_share_memory(struct connection *connection, int rank, struct link **link);
/* Opens or resumes the TCP link. That ends the peer's dial. */
int connection_start_session(struct connection *connection, struct peer *peer, unsigned rail);
/* Adds a further rail or the liveness connection to the TCP link's session. */
int connection_add(struct connection *connection, struct peer *peer, enum role role, unsigned rail);

#endif
