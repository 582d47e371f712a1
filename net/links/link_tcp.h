/* Links over TCP. */
#ifndef NET_LINK_TCP_H
#define NET_LINK_TCP_H

#include "net/link.h"
#include "net/net.h"

/* Takes over a connected socket. Returns 0, or an errno with the socket still the caller's. */
int tcp_link(struct net *net, int fd, struct link **link);

/* Whether a host has left bytes unanswered for about `limit_ms`, which keepalive does not find. */
bool tcp_is_silent(int fd, int64_t limit_ms);

/* After the last link has closed. NULL is ignored. */
void tcp_free(struct tcp *tcp);

#endif
