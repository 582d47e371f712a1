/* The placement of a group's ranks on hosts, where a host is a set of ranks that share memory.
 * Every rank computes the same placement from the endpoints. */
#ifndef COLL_GROUP_HOSTS_H
#define COLL_GROUP_HOSTS_H

#include "net/p2p/context.h"

/* A host's lowest rank is its leader, and hosts are numbered in the order of their leaders. */
struct hosts {
	int count;
	int own, place; /* this rank's host, and its index among that host's ranks */
	int *leaders;   /* by host */
	int *starts;    /* each host's first index in `ranks`, and then the group's size */
	int ranks[];    /* host by host, and in order within each */
};

/* Returns one allocation for memory_free, or NULL if memory has run out. */
struct hosts *hosts_new(const struct context *context);

/* Returns the host of a rank, and sets *place to the rank's index within that host. */
int hosts_find(const struct hosts *hosts, int rank, int *place);

#endif
