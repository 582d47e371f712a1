/* What a newcomer and a member of a running job say to each other.
 *
 * Members serve a store, so a newcomer proves its credentials and gets the job's secret as at the
 * start of a job. It then sends a STORE_JOIN, and repeats that now and then to see that the member
 * still answers. Each reply starts with a tutti_status. TUTTI_PENDING starts a struct receipt,
 * TUTTI_OK a struct welcome, and any other starts a struct error. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_WELCOME_H
#define NET_BOOTSTRAP_RENDEZVOUS_WELCOME_H

#include "net/bootstrap/endpoint.h"
#include "net/store/store_wire.h"

/* A member sets this key in the store of a rank 0 that is about to start a second job. The value is
 * the union address at which that member admits newcomers. */
#define RUNNING_KEY ((struct store_bytes){"tutti/running", sizeof("tutti/running") - 1})

enum {
	NO_IDENTITY = -1
};

struct join_request {
	struct member self; /* its identity is WORLD_SIZE_MAX or more */
	/* The identity of its last request, which it has given up, or NO_IDENTITY. */
	int32_t former;
	uint32_t has_rank; /* 1 if it could also help to start a job */
	uint64_t meeting;  /* a hash of its MASTER_ADDR */
};

struct receipt {
	uint32_t status;
	/* Where members on other hosts admit newcomers, or AF_UNSPEC. If the sponsor dies, the
	 * meeting address may have nobody left, while the job waits for a newcomer that it has
	 * admitted. */
	union address others[2];
};

struct welcome {
	uint32_t status;
	int32_t rank, size; /* in the group that admits the newcomer */
	int32_t first_size; /* the WORLD_SIZE with which the job has started */
	uint64_t context;   /* the group's id */
	uint64_t job, started_at;
	char master_addr[HOST_NAME_SIZE]; /* the job's */
	struct member members[];
};

/* Returns a checked copy of a welcome, which the caller frees, or NULL. `sponsor` is the address at
 * which the newcomer has reached the sender. It replaces wildcard and loopback addresses. */
struct welcome *welcome_read(struct store_bytes bytes, int32_t identity,
			     const union address *sponsor, struct error *error);

#endif
