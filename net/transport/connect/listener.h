/* The listener accepts the connections of peers that dial this rank. */
#ifndef NET_TRANSPORT_CONNECT_LISTENER_H
#define NET_TRANSPORT_CONNECT_LISTENER_H

#include "net/peer/peer.h"

/* Creates the heap and the listening sockets that the settings allow, and fills in the endpoint. */
tutti_status listener_open(struct net *net, const union address *local, struct endpoint *endpoint,
			   struct error *error);

/* Starts to accept, once the endpoints are known. Returns 0 or an errno. */
int listener_admit(struct listener *listener);

/* Closes the listening sockets, if there are any, and the unauthenticated connections. */
void listener_shut(struct net *net);

#endif
