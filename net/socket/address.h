/* IPv4 and IPv6 addresses with their port, and the TCP sockets made from them. Every socket is
 * non-blocking, closed on exec, and sends without delay. */
#ifndef NET_SOCKET_ADDRESS_H
#define NET_SOCKET_ADDRESS_H

#include "runtime/config/settings.h"
#include "runtime/loop/loop.h"

#include <errno.h>
#include <netinet/in.h>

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
/* As "10.0.0.7" or "::1". */
struct address_text address_host_text(const union address *address);

/* Reads a numeric address, without brackets. False for anything else, such as a name. */
bool address_parse(union address *address, const char *text, int port);

socklen_t address_size(const union address *address);
int address_port(const union address *address);
void address_set_port(union address *address, int port);

/* Whether they differ at most in the port. */
bool address_is_same_host(const union address *a, const union address *b);
bool address_is_loopback(const union address *address);
bool address_is_wildcard(const union address *address);
/* False for a link-local address, whose interface number means nothing on another host. */
bool address_can_be_shared(const union address *address);
bool address_can_be_bound(union address address);

/* Finds the address from which this host would connect. Returns 0 or an errno. */
int address_route(const union address *to, union address *from);

/* Stands for every address of this host, of both families where it has IPv6. */
union address address_wildcard(int port);

/* These return a descriptor, or minus an errno. */

/* A port of 0 takes a free one, which is written back. */
int socket_listen(union address *address);
/* Likewise, but other processes of this user may listen there in the same way. */
int socket_listen_shared(union address *address);
/* Listens on the first free port of the range, which is written back. */
int socket_listen_within(union address *address, struct port_range ports);
/* Listens on or connects to an abstract Unix socket, which has a name but no file. */
int socket_unix(int type, bool listens, const char *format, ...) PRINTF(3, 4);
int socket_accept(int listener);
/* Only starts to connect: once the socket is writable, socket_error tells the outcome. */
int socket_connect(const union address *address);
/* Likewise, from the `source` address if that is of the same family. */
int socket_connect_from(const union address *source, const union address *address);

/* Describes the failure of socket_listen at `address` with the errno `code`. */
tutti_status socket_listen_error(struct port_range ports, int code, const union address *address,
				 struct error *error);

/* Shuts the socket down first, since an io_uring poll or a forked child would keep it open. */
void socket_close(int fd);

/* Closes it with a reset in place of a FIN. */
void socket_reset(int fd);

/* Whether the other end is on this host, so that no network sees the traffic. */
bool socket_is_local(int fd);

/* Has the kernel probe the connection once it has been idle for about `idle_ms`, and end it when
 * the probes have gone unanswered for `limit_ms`. Both are rounded to whole seconds. */
void socket_keep_alive(int fd, int64_t idle_ms, int64_t limit_ms);
/* After keepalive has ended a connection: the nanoseconds for which its probes went unanswered. */
int64_t socket_keep_alive_silence(int fd);
/* The nanoseconds since the host last answered, or 0 unless it has left repeated packets
 * unanswered. */
int64_t socket_silence(int fd);

/* Whether an errno of a send or a receive leaves the connection usable. */
static inline bool socket_should_retry(int code)
{
	return code == EAGAIN || code == EINTR || code == ENOBUFS || code == ENOMEM;
}

/* Whether an errno says that the host did not answer, and not that it refused or hung up. */
bool socket_means_silence(int code);
/* Whether an errno says that descriptors or memory have run out. */
bool socket_means_shortage(int code);

/* These return 0 or an errno. */

/* A socket that has connected to itself, as TCP allows, counts as refused. */
int socket_error(int fd);
int socket_ends(int fd, union address *local, union address *remote);
/* EACCES means that another user owns the other end of this Unix socket. `pid` may be NULL. */
int socket_check_user(int fd, pid_t *pid);
/* Calls watch_start, and closes the socket if that fails. `fd` may be minus an errno. */
int socket_watch(struct loop *loop, struct watch *watch, int fd, unsigned events,
		 void (*ready)(struct watch *, unsigned events));

#endif
