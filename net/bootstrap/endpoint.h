/* The address of a rank, which every other rank learns during init. */
#ifndef NET_BOOTSTRAP_ENDPOINT_H
#define NET_BOOTSTRAP_ENDPOINT_H

#include "net/socket/address.h"
#include "runtime/cpu_place.h"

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

/* Like socket_connect, to the first of the endpoint's two address families that has a route. */
static inline int endpoint_connect(const struct endpoint *endpoint)
{
	int fd = socket_connect(&endpoint->tcp);

	return fd < 0 && endpoint->tcp_other.any.sa_family != AF_UNSPEC
		       ? socket_connect(&endpoint->tcp_other)
		       : fd;
}

#endif
