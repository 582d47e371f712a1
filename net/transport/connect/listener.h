/* The listener accepts the connections of peers that dial this rank. */
#ifndef NET_TRANSPORT_CONNECT_LISTENER_H
#define NET_TRANSPORT_CONNECT_LISTENER_H

#include "net/peer/peer.h"
#include "net/socket/acceptor.h"

struct listener {
	struct net *net;
	struct acceptor acceptor; /* started once the endpoints are known */
	int unix_fd;              /* the listening Unix socket; negative if there is none */
};

/* Creates the heap and the listening sockets that the settings allow, and fills in the endpoint. */
tutti_status listener_open(struct net *net, const union address *local, struct endpoint *endpoint,
			   struct error *error);

#endif
