/* A rank's own address: by TUTTI_ADDRESS, by TUTTI_IFNAME, or else by its way to rank 0. */
#ifndef NET_BOOTSTRAP_HOME_H
#define NET_BOOTSTRAP_HOME_H

#include "net/bootstrap/connector.h"
#include "runtime/config/settings.h"

struct home {
	const struct settings *settings;
	struct connector name; /* looks up TUTTI_ADDRESS */
	bool waiting;          /* for that */
	void (*found)(struct home *);

	/* The outcome of home_choose. They differ behind a translation of addresses. */
	union address listener, advertised;
};

/* Starts the look-up, if one is needed. `found` runs from the loop when it stops `waiting`. */
void home_start(struct home *home, struct loop *loop, const struct settings *settings,
		void (*found)(struct home *));
/* Harmless on a home that is all zero. */
void home_stop(struct home *home);

/* Chooses, once it is not `waiting`, from the two ends of a connection to rank 0. A wildcard is for
 * each peer to replace by the address at which it has reached rank 0. */
tutti_status home_choose(struct home *home, const union address *local, const union address *master,
			 struct error *error);

#endif
