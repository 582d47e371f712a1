/* Asks the kernel which user owns the other end of a TCP connection. */
#ifndef NET_SECRET_SOCKET_OWNER_H
#define NET_SECRET_SOCKET_OWNER_H

enum socket_owner {
	OWNER_UNKNOWN, /* it may be on this host, but the kernel does not tell */
	OWNER_REMOTE,  /* it is on another host, or in another network namespace */
	OWNER_SAME_USER,
	OWNER_OTHER_USER
};

/* Call it only once the other end has sent something: until a socket is accepted, nobody owns it.
 * Returns 0, or an errno if the connection has ended or this process lacks the means to ask. */
int socket_owner(int fd, enum socket_owner *owner);

#endif
