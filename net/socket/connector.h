/* Connects to a host that may not be there yet: it resolves the name, tries each address in turn,
 * and starts over until its owner stops it. */
#ifndef NET_SOCKET_CONNECTOR_H
#define NET_SOCKET_CONNECTOR_H

#include "net/socket/resolver.h"
#include "runtime/base/log.h"

struct connector {
	struct loop *loop;
	const struct log *log;
	const char *host;
	int port;
	void (*connected)(struct connector *, int fd);
	void (*looked_up)(struct connector *);

	/* For the owner to set after the start, if `host` is a node of Slurm's: a list of the nodes
	 * on which to look as well, should `host` not answer. It outlives the connector. */
	const struct node_directory *directory;
	const char *nodes;
	size_t next_node; /* in that list */
	bool searches;    /* some of `addresses` are those of other nodes than `host` */

	int64_t pause_max; /* between attempts; the owner may lower it after the start */

	struct resolver resolver;
	struct address_list addresses;
	size_t next; /* the address to try next */
	struct watch attempt;
	struct timer timer, warning;
	int64_t started_at, fresh_until; /* `addresses` expire at `fresh_until` */
	const char *unresolved;          /* why `addresses` is empty */
	union address failed;            /* the last attempt, and its errno */
	int code;
};

/* Whether the host is "localhost", one of its usual aliases, or a numeric address, which need no
 * look-up. */
bool host_is_literal(const char *host, int port, union address *address);

/* Whether it is such a one, and on loopback. The port is left 0. */
bool host_is_loopback(const char *host, union address *address);

/* `log` and `host` outlive it. `connected` runs from the loop, and takes over the socket. */
void connector_start(struct connector *connector, struct loop *loop, const struct log *log,
		     const char *host, int port, void (*connected)(struct connector *, int fd));

/* Likewise, for a host whose addresses are known. There is one at least. */
void connector_start_at(struct connector *connector, struct loop *loop,
			const struct address_list *addresses,
			void (*connected)(struct connector *, int fd));

/* Only finds the host's `addresses`, with the same retries, and then runs `looked_up`, which may be
 * NULL, from the loop. It does nothing if `host` is empty. */
void connector_look_up(struct connector *connector, struct loop *loop, const struct log *log,
		       const char *host, void (*looked_up)(struct connector *));

bool connector_is_resolving(const struct connector *connector);

/* Tries again after `connected`, because the connection was of no use. `code` is an errno. */
void connector_retry(struct connector *connector, int code);

/* Appends to the error why there is no connection yet. */
void connector_explain(const struct connector *connector, struct error *error);

/* Harmless on a connector that is all zero. */
void connector_stop(struct connector *connector);

#endif
