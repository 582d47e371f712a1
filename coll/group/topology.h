/* A wide tree over some ranks that follows the hardware: the ranks that share a cache report to one
 * of them, those report to one rank of their NUMA node, and so on. Each subtree is also a subtree
 * of coll/order.h, so where ranks are placed never changes a sum. Every rank works out its own part
 * of the same tree from the endpoints. Rank 0 is the root. */
#ifndef COLL_GROUP_TOPOLOGY_H
#define COLL_GROUP_TOPOLOGY_H

#include "net/p2p/context.h"

/* Ranks are numbered by their index among the tree's ranks. */
struct topology {
	bool oversubscribed; /* they share one host, and some have to share a CPU */
	int cpus;            /* how many they have together, if they share one host */
	int parent;          /* -1 at the root */
	int count;           /* this rank and its children */
	/* This rank, its children in ascending order, and the end of its subtree. A child's subtree
	 * ends where the next one starts. */
	int starts[];
};

/* Rank `own`'s part of the tree over `size` ranks of the context, which are listed in `ranks`
 * unless that is NULL. It is one allocation, or NULL if memory has run out. */
struct topology *topology_new(const struct context *context, const int *ranks, int size, int own);

#endif
