/* A rank's own address: by TUTTI_ADDRESS, by TUTTI_IFNAME, or else by its way to rank 0. */
#ifndef NET_BOOTSTRAP_LOCAL_ADDRESS_H
#define NET_BOOTSTRAP_LOCAL_ADDRESS_H

#include "net/socket/connector.h"

struct local_address {
	struct connector name; /* the owner looks up TUTTI_ADDRESS with it */
	/* The results of local_address_choose. They differ behind NAT. */
	union address listener, advertised;
};

/* Chooses, once it is not `waiting`, from the two ends of a connection to rank 0. A wildcard is for
 * each peer to replace by the address at which it has reached rank 0. */
tutti_status local_address_choose(struct local_address *own, const struct settings *settings,
				  const union address *local, const union address *master,
				  struct error *error);

#endif
