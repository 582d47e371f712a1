/* Links over TCP. */
#ifndef NET_TRANSPORT_TCP_TCP_LINK_H
#define NET_TRANSPORT_TCP_TCP_LINK_H

#include "net/transport/tcp/rails.h"

/* Takes over a connected socket and returns 0, or returns an errno and leaves the socket open. */
int tcp_link(struct net *net, int fd, struct link **link);

/* Sends the frames that POST_BATCH has delayed. Polling the links does so too. */
void tcp_send_batches(struct net *net);

/* Returns NULL if `link` is NULL or not a TCP link. */
struct rails *tcp_rails(struct link *link);

/* Whether a new link should get a liveness connection. All overlay links do, so that some rank gets
 * proof of each death. */
bool tcp_wants_liveness(const struct net *net);

/* Adds a further rail or the liveness connection to a TCP link. On failure, returns an errno and
 * leaves the socket open. */
int tcp_add_connection(struct link *link, unsigned rail, int fd, bool dialled);

/* Call this after the last link has closed. NULL is ignored. */
void tcp_free(struct tcp *tcp);

#endif
