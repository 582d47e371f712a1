/* How a group's ranks lie on hosts, where a host is the ranks that share memory. Every rank of the
 * group works out the same, from the endpoints. */
#ifndef COLL_GROUP_HOSTS_H
#define COLL_GROUP_HOSTS_H

#include "net/p2p/context.h"

/* Hosts are in the order of their lowest ranks, which are their leaders. */
struct hosts {
	int count;
	int own, place; /* this rank's host, and its place among that host's ranks */
	int *leaders;   /* by host */
	int *starts;    /* where each host's ranks start in `ranks`, and the last one's end */
	int ranks[];    /* host by host, and in order within each */
};

/* One allocation. NULL if memory has run out. */
struct hosts *hosts_new(const struct context *context);

/* The host of a rank, and its place there. */
int hosts_find(const struct hosts *hosts, int rank, int *place);

#endif
