/* A greeting: a socket on its way to being a link, at the dialling or the accepting end. */
#ifndef NET_GREETING_H
#define NET_GREETING_H

#include "net/links/handshake.h"
#include "net/peer.h"

struct greeting {
	struct net *net;
	struct peer *peer; /* whom we dial; NULL for a stranger who has dialled us */
	struct list link;  /* a stranger's, in the door's list */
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

/* The Unix socket of the card's rank. Returns a descriptor, or minus an errno. */
int local_socket(const struct card *card, bool listens);

/* NULL if memory has run out. */
struct greeting *greeting_new(struct net *net, struct peer *peer, bool local);
void greeting_free(struct greeting *greeting);

/* Starts the handshake on a socket. Returns 0, or an errno after it has closed the socket. */
int greeting_attach(struct greeting *greeting, int fd, const struct card *acceptor,
		    void (*ready)(struct watch *, unsigned));
void greeting_detach(struct greeting *greeting);

/* Returns 0 when the link has the socket, and else an errno, with the socket left to close. */
int greeting_link(struct greeting *greeting, int rank, struct link **link);

#endif
