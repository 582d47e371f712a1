/* One look-up of a host name, by c-ares on the loop: the hosts file, then DNS. */
#ifndef NET_RESOLVER_H
#define NET_RESOLVER_H

#include "net/address.h"
#include "runtime/loop.h"

enum {
	ADDRESSES_MAX = 16, /* of one name; the rest are ignored */
	RESOLVER_SOCKETS = 16
};

struct address_list {
	union address at[ADDRESSES_MAX]; /* the most promising first */
	size_t count;
};

/* All zero is a stopped resolver. */
struct resolver {
	/* The outcome. */
	struct address_list found;
	const char *reason; /* if nothing was found; it lives for ever */

	struct loop *loop;
	struct ares_channeldata *channel;
	struct resolver_socket {
		struct watch watch;
		struct resolver *resolver;
	} sockets[RESOLVER_SOCKETS];
	struct timer timer;
	bool answered;
	int port;
	void (*done)(struct resolver *);
};

/* `done` runs once, from the loop, and finds the resolver stopped. Addresses get the `port`. */
void resolver_start(struct resolver *resolver, struct loop *loop, const char *name, int port,
		    void (*done)(struct resolver *));

/* Harmless on a stopped resolver. */
void resolver_stop(struct resolver *resolver);

#endif
