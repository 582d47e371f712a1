/* The listener: where a rank listens for its peers. */
#ifndef NET_TRANSPORT_CONNECT_LISTENER_H
#define NET_TRANSPORT_CONNECT_LISTENER_H

#include "net/peer/peer.h"

/* Makes the heap and the listening sockets that the settings allow, and says so on the endpoint.
 */
tutti_status listener_open(struct net *net, const union address *local, struct endpoint *endpoint,
			   struct error *error);

/* Starts to accept, once the endpoints are known. Returns 0 or an errno. */
int listener_admit(struct listener *listener);

/* Stops listening, if this rank ever began to. */
void listener_shut(struct net *net);

#endif
