/* Links over TCP. */
#ifndef NET_TRANSPORT_TCP_TCP_LINK_H
#define NET_TRANSPORT_TCP_TCP_LINK_H

#include "net/transport/tcp/rails.h"

/* Takes over a connected socket. Returns 0, or an errno with the socket still the caller's. */
int tcp_link(struct net *net, int fd, struct link **link);

/* Sends the frames that were held back under POST_BATCH. A poll does so too. */
void tcp_send_batches(struct net *net);

/* NULL for any other link, and for none. */
struct rails *tcp_rails(struct link *link);

/* Whether a new link should get a liveness connection. Those of the overlay all do, so some rank
 * has proof of each death. */
bool tcp_wants_liveness(const struct net *net);

/* Gives a TCP link a further rail, or its liveness connection. Returns 0, or an errno with the
 * socket still the caller's. */
int tcp_add_connection(struct link *link, unsigned rail, int fd, bool dialled);

/* After the last link has closed. NULL is ignored. */
void tcp_free(struct tcp *tcp);

#endif
