/* One look-up of host names, by the C library. That blocks, so a thread does it for the loop. */
#ifndef NET_SOCKET_RESOLVER_H
#define NET_SOCKET_RESOLVER_H

#include "net/socket/address.h"

#include <pthread.h>

#define NO_ANSWER "no DNS server has answered"

enum {
	ADDRESSES_MAX = 16, /* of one look-up; the rest are ignored */
	NAMES_MAX = 8
};

struct address_list {
	union address at[ADDRESSES_MAX]; /* the most promising first */
	size_t count;
};

/* A cluster manager's knowledge of its nodes, whose names need not be in DNS. Slurm provides one.
 */
struct node_directory {
	/* Copies the name at `index` in a node list. Returns false past the end. */
	bool (*node_at)(const char *list, size_t index, char name[HOST_NAME_SIZE]);
	/* Calls `found` for each node in a list with commas. It blocks. */
	void (*find_addresses)(const char *nodes,
			       void (*found)(const char *node, const char *address, void *arg),
			       void *arg);
};

struct resolver_query {
	char names[NAMES_MAX][HOST_NAME_SIZE]; /* each gets an equal share of the addresses */
	size_t count;
	const struct node_directory *directory; /* asked about names that do not resolve, or NULL */
	int port;                               /* for the addresses */
};

struct resolver_answer {
	struct address_list found;
	const char *reason; /* a static string that says why nothing was found */
};

/* All zero is a stopped resolver. */
struct resolver {
	struct resolver_answer answer;
	struct loop *loop;
	pthread_t thread;
	struct watch watch; /* runs until the thread has been joined or detached */
	void (*done)(struct resolver *);
};

/* `done` runs once, with the resolver stopped: from the loop, or at once if no thread starts. */
void resolver_start(struct resolver *resolver, struct loop *loop,
		    const struct resolver_query *query, void (*done)(struct resolver *));

/* Harmless on a stopped resolver. A look-up cannot be cancelled, so its thread ends by itself. */
void resolver_stop(struct resolver *resolver);

#endif
