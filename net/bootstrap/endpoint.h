/* The address of a rank, which every other rank learns during init. */
#ifndef NET_BOOTSTRAP_ENDPOINT_H
#define NET_BOOTSTRAP_ENDPOINT_H

#include "net/socket/address.h"
#include "runtime/cpu_place.h"

#include <string.h>

/* It is sent to the other ranks byte for byte. */
struct endpoint {
	uint64_t nonce; /* random; it names the Unix socket, and a dialling peer must quote it */
	uint64_t host;  /* the same for ranks that can share memory; 0 if this one will not */
	uint64_t pid_namespace; /* the same for ranks that see each other's `pid`; 0 if unknown */
	uint64_t made_at;       /* by the wall clock; rank 0's is time 0 of a trace */
	union address tcp;      /* AF_UNSPEC if it takes no TCP links */
	union address
		tcp_other; /* for peers with no route to that: the other family, or AF_UNSPEC */
	union address
		tcp_second; /* on its second network, for when the first fails; or AF_UNSPEC */
	int32_t pid;
	char hostname[48];     /* for messages only; terminated */
	struct cpu_place cpus; /* of the thread that called init */
};

/* A process of an elastic job, as one process describes it to another. */
struct member {
	struct endpoint endpoint;
	int32_t identity; /* see net/peer/peer_table.h */
	/* Of a newcomer: the context rank of the member through which it joins. A wildcard address
	 * in `endpoint` stands for that member's. */
	int32_t sponsor;
};

static inline bool address_is_of_known_kind(const union address *address)
{
	int family = address->any.sa_family;

	return family == AF_UNSPEC || family == AF_INET || family == AF_INET6;
}

static inline bool endpoint_has_known_addresses(const struct endpoint *endpoint)
{
	return address_is_of_known_kind(&endpoint->tcp) &&
	       address_is_of_known_kind(&endpoint->tcp_other) &&
	       address_is_of_known_kind(&endpoint->tcp_second);
}

static inline bool member_is_sound(const struct member *member)
{
	const struct endpoint *endpoint = &member->endpoint;

	return member->identity >= 0 && endpoint_has_known_addresses(endpoint) &&
	       memchr(endpoint->hostname, '\0', sizeof(endpoint->hostname));
}

/* Keeps the endpoint's port, and takes the rest of its first address from `host`. */
static inline void endpoint_set_host(struct endpoint *endpoint, union address host)
{
	address_set_port(&host, address_port(&endpoint->tcp));
	endpoint->tcp = host;
}

/* Like socket_connect, to the first of the endpoint's two address families that has a route. */
static inline int endpoint_connect(const struct endpoint *endpoint)
{
	int fd = socket_connect(&endpoint->tcp);

	return fd < 0 && endpoint->tcp_other.any.sa_family != AF_UNSPEC
		       ? socket_connect(&endpoint->tcp_other)
		       : fd;
}

#endif
