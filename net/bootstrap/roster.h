/* The list of arrivals that the store collects, and the endpoints that a rank makes of it. Whatever
 * comes from the store is checked here. */
#ifndef NET_BOOTSTRAP_ROSTER_H
#define NET_BOOTSTRAP_ROSTER_H

#include "net/bootstrap/rendezvous.h"
#include "net/store/store_wire.h"

/* What a rank puts in the store. It has no padding. */
struct arrival {
	struct endpoint endpoint;
	int32_t rank, size;
	uint32_t beside_master; /* 1 if it runs on rank 0's host, else 0 */
	uint32_t relay_port;    /* at the endpoint's address, or 0 */
};

struct arrival_text {
	char text[sizeof("rank 65535 (, pid -2147483648)") +
		  sizeof(((struct endpoint *)0)->hostname)];
};

/* As "rank 3 (node7, pid 4410)". */
struct arrival_text arrival_text(const struct arrival *arrival);

tutti_status arrival_read(struct arrival *arrival, struct store_bytes bytes, struct error *error);

/* Where the arrival listens on that port, for a rank that has reached rank 0 at `master`. */
union address arrival_address(const struct arrival *arrival, const union address *master, int port);

/* The endpoints in rank order, which the caller frees, or NULL. `master` is the address at which
 * this rank has reached rank 0's host; it replaces the wildcard address of the ranks there. */
struct endpoint *roster_endpoints(struct store_bytes roster, int size, const union address *master,
				  struct error *error);

/* Appends to the error the ranks that are not on the roster. */
void roster_name_missing(struct store_bytes roster, int size, struct error *error);

#endif
