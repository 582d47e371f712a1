/* Stream sockets and the network between them. A connection keeps its bytes in order, and each has
 * a delay of its own, so what is sent on one overtakes what was sent on another. */
#ifndef TESTS_SIM_NETWORK_H
#define TESTS_SIM_NETWORK_H

#include "tests/standalone/sim/files.h"

#include <netinet/in.h>

/* Bytes on their way to a socket, counted from the start: read <= arrived <= written. */
struct inbox {
	char *bytes; /* from `first` on */
	size_t capacity, first;
	size_t read, arrived, written;
	size_t acknowledged; /* the sender knows that this much has arrived */

	bool carries_memfd;
	int memfd_maker;
	size_t memfd_at;
};

struct socket {
	struct file file;
	struct socket *next; /* all stay until the run ends, so none is ever freed under another */
	bool local;          /* a Unix socket */
	struct sockaddr_in address, remote;
	uint64_t name; /* a hash of the Unix address that it has or dials */

	bool listening, shares_port;
	struct list link;    /* among the listeners, or in one's backlog */
	struct list backlog; /* of a listener */

	struct socket *other;
	struct inbox in;
	int64_t latency;
	struct {
		size_t written;
		int64_t at;
	} due[32]; /* on a timed wire, when its last writes arrive, oldest first */
	unsigned due_count;
	struct timer delivery; /* of what this socket has sent */
	struct timer keepalive;
	int keep_idle, keep_interval, keep_count;
	int64_t silent_since; /* when packets stopped getting there and back, or NEVER */
	bool is_link;         /* and not a connection to a store */
	bool resets_on_close;

	bool connecting, connected;
	bool reads_shut, writes_shut;
	bool resets; /* it has been shut with unread bytes, or has had bytes since */
	bool at_end; /* the other's shutdown has arrived */
	bool broken;
	int error; /* not yet reported */
};

void network_begin(void);
void network_end(void);
/* Call this when an outage has started or ended. */
void network_changed(void);
/* For how long the connection has been cut, or -1. */
int64_t socket_cut_time(const struct socket *socket);

struct in_addr host_address(int host, int number);
int network_of(struct in_addr address);

struct socket *socket_new(struct process *owner, bool local);
/* These two return 0 or an errno. */
int socket_start_listening(struct socket *socket);
int socket_dial(struct socket *socket);
void socket_shut(struct socket *socket);
void socket_shut_writes(struct socket *socket);

/* Bytes that it has sent, and that are not acknowledged. */
size_t socket_outstanding(const struct socket *socket);
void socket_put(struct socket *socket, const void *bytes, size_t size);
void socket_get(struct socket *socket, void *bytes, size_t size);

/* `size`, or now and then less, but not 0. */
size_t maybe_short(size_t size);

#endif
