/* A rank's own address comes from TUTTI_ADDRESS, from TUTTI_IFNAME, or from its route to rank 0. */
#ifndef NET_BOOTSTRAP_LOCAL_ADDRESS_H
#define NET_BOOTSTRAP_LOCAL_ADDRESS_H

#include "net/socket/connector.h"

struct local_address {
	struct connector name; /* the owner looks up TUTTI_ADDRESS with it */
	/* The results of local_address_choose. They differ behind NAT. */
	union address listener, advertised;
};

/* Sets own->listener and own->advertised. Call it after own->name has been resolved. `local` and
 * `master` are the two ends of this rank's connection to rank 0. If the advertised address is the
 * wildcard, each peer replaces it with the address at which that peer has reached rank 0. */
tutti_status local_address_choose(struct local_address *own, const struct settings *settings,
				  const union address *local, const union address *master,
				  struct error *error);

#endif
