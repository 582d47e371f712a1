/* The accept loop of every server in the library. It bounds the number and the lifetime of the
 * connections that have not authenticated yet, and pauses when descriptors or memory run out. */
#ifndef NET_SOCKET_ACCEPTOR_H
#define NET_SOCKET_ACCEPTOR_H

#include "net/socket/address.h"

#define HANDSHAKE_TIME (5 * SECOND) /* a real peer that takes longer connects again */

struct listening_socket {
	struct watch watch;
	struct acceptor *acceptor;
};

/* A part of the owner's struct for an accepted connection. */
struct accepted {
	struct list link;
	struct timer expiry;
	struct acceptor *acceptor;
};

struct acceptor_class {
	/* Takes over `fd`, which has come from the socket `listener`. */
	void (*accept)(struct acceptor *, int fd, int listener);
	/* Closes and frees a connection. It must call acceptor_untrack. */
	void (*drop)(struct accepted *);
	/* Optional: reports the errno that has caused a pause. It may close the acceptor. */
	void (*paused)(struct acceptor *, int code);
	int64_t pause;
	int batch;  /* the most connections to accept for one event */
	bool sheds; /* after a pause, it drops the tracked connections to free their descriptors */
};

struct acceptor {
	const struct acceptor_class *class;
	struct loop *loop;
	struct listening_socket sockets[RAILS_MAX + 2]; /* 2 more: Unix and the other IP family */
	size_t socket_count;
	struct timer pause;
	struct list tracked; /* oldest first */
	size_t tracked_count, limit;
};

void acceptor_init(struct acceptor *acceptor, const struct acceptor_class *class, struct loop *loop,
		   size_t limit);
/* Takes over a listening socket, or returns the errno of a negative `fd`. */
int acceptor_add(struct acceptor *acceptor, int fd);
/* Starts to accept. Returns 0 or an errno. */
int acceptor_start(struct acceptor *acceptor);
/* Closes the listening sockets, and drops the tracked connections. It may be called again. */
void acceptor_close(struct acceptor *acceptor);

/* A tracked connection is dropped after HANDSHAKE_TIME, or if it is the oldest of too many. */
void acceptor_track(struct acceptor *acceptor, struct accepted *connection);
/* Harmless on a connection that is not tracked or is all zero. */
void acceptor_untrack(struct accepted *connection);

#endif
