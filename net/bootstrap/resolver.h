/* One look-up of host names, by the C library. That blocks, so a thread does it for the loop. */
#ifndef NET_BOOTSTRAP_RESOLVER_H
#define NET_BOOTSTRAP_RESOLVER_H

#include "net/socket/address.h"
#include "runtime/config/settings.h"
#include "runtime/loop/loop.h"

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

struct query {
	char names[NAMES_MAX][HOST_NAME_SIZE]; /* each gets an equal share of the addresses */
	size_t count;
	bool slurm_nodes; /* Slurm is asked about the names that do not resolve */
	int port;         /* for the addresses */
};

/* All zero is a stopped resolver. */
struct resolver {
	/* The outcome. */
	struct address_list found;
	const char *reason; /* if nothing was found; it lives for ever */

	struct loop *loop;
	pthread_t thread;
	struct watch answer; /* it is watched while the thread has not been joined or detached */
	struct timer failure;
	void (*done)(struct resolver *);
};

/* `done` runs once, from the loop, and finds the resolver stopped. */
void resolver_start(struct resolver *resolver, struct loop *loop, const struct query *query,
		    void (*done)(struct resolver *));

/* Harmless on a stopped resolver. A look-up cannot be cancelled, so its thread ends by itself. */
void resolver_stop(struct resolver *resolver);

#endif
