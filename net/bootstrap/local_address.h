/* A rank's own address: by TUTTI_ADDRESS, by TUTTI_IFNAME, or else by its way to rank 0. */
#ifndef NET_BOOTSTRAP_LOCAL_ADDRESS_H
#define NET_BOOTSTRAP_LOCAL_ADDRESS_H

#include "net/socket/connector.h"
#include "runtime/config/settings.h"

struct local_address {
	const struct settings *settings;
	struct connector name; /* looks up TUTTI_ADDRESS */
	bool waiting;          /* for that */
	void (*found)(struct local_address *);

	/* The outcome of home_choose. They differ behind a translation of addresses. */
	union address listener, advertised;
};

/* Starts the look-up, if one is needed. `found` runs from the loop when it stops `waiting`. */
void local_address_start(struct local_address *own, struct loop *loop,
			 const struct settings *settings, void (*found)(struct local_address *));
/* Harmless on a home that is all zero. */
void local_address_stop(struct local_address *own);

/* Chooses, once it is not `waiting`, from the two ends of a connection to rank 0. A wildcard is for
 * each peer to replace by the address at which it has reached rank 0. */
tutti_status local_address_choose(struct local_address *own, const union address *local,
				  const union address *master, struct error *error);

#endif
