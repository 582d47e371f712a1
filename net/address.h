/* IPv4 and IPv6 addresses with their port, and the TCP sockets made from them. Every socket is
 * non-blocking, closed on exec, and sends without delay. */
#ifndef NET_ADDRESS_H
#define NET_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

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

/* Reads a numeric address, without brackets. False for anything else, such as a name. */
bool address_parse(union address *address, const char *text, int port);

int address_port(const union address *address);
void address_set_port(union address *address, int port);

bool address_is_loopback(const union address *address);
bool address_is_wildcard(const union address *address);
/* Not if it is link-local: that needs an interface number, which means nothing on another host. */
bool address_can_be_shared(const union address *address);
/* Whether it belongs to this host. */
bool address_is_ours(const union address *address);

/* Stands for every address of this host, of both families where it has IPv6. */
union address address_wildcard(int port);

/* An address of the interface, of `family` if it has one. Returns 0 or an errno. */
int address_of_interface(union address *address, const char *name, int family);

/* These return a descriptor, or minus an errno. */

/* A port of 0 takes a free one, which is written back. */
int socket_listen(union address *address);
int socket_accept(int listener);
/* Only starts to connect: once the socket is writable, socket_error tells the outcome. */
int socket_connect(const union address *address);

/* Has the kernel end the connection once it is idle and its host has been silent for `limit_ms`. */
void socket_keep_alive(int fd, int64_t limit_ms);

/* These return 0 or an errno. */

/* A socket that has connected to itself, as TCP allows, counts as refused. */
int socket_error(int fd);
int socket_ends(int fd, union address *local, union address *remote);

#endif
