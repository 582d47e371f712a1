/* IPv4 and IPv6 addresses with their port, and the TCP sockets made from them. Every socket is
 * non-blocking, closed on exec, and sends without delay. */
#ifndef NET_ADDRESS_H
#define NET_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* As "10.0.0.7:29500" or "[::1]:29500". */
struct address_text address_text(const union address *address);

/* These return a descriptor, or minus an errno. */

/* A port of 0 takes a free one, which is written back. */
int socket_listen(union address *address);
int socket_accept(int listener);
/* Only starts to connect: once the socket is writable, socket_error tells the outcome. */
int socket_connect(const union address *address);

/* 0 or an errno. */
int socket_error(int fd);

#endif
