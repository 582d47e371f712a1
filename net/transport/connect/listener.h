/* The listener: where a rank listens for its peers. */
#ifndef NET_TRANSPORT_CONNECT_LISTENER_H
#define NET_TRANSPORT_CONNECT_LISTENER_H

#include "net/p2p/peer.h"

/* Makes the heap and the listening sockets that the settings allow, and says so on the endpoint.
 * There is no `local` address in a world of one. */
tutti_status listener_open(struct net *net, const union address *local, struct endpoint *endpoint,
			   struct error *error);

/* Starts to accept, once the endpoints are known. Returns 0 or an errno. */
int listener_admit(struct listener *listener);

/* Stops listening. Both ignore NULL. */
void listener_shut(struct listener *listener);
void listener_free(struct listener *listener);

#endif
