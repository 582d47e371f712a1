/* The connectivity probe of `tutti doctor`. After the bootstrap, each rank connects to one listener
 * on every other host. Links open on first use, so init alone would test few of these paths. */
#ifndef NET_TRANSPORT_CONNECT_CONNECTIVITY_H
#define NET_TRANSPORT_CONNECT_CONNECTIVITY_H

#include "net/net.h"

struct probe {
	int rank, fd;
	int64_t deadline;
	struct endpoint endpoint; /* a copy, because it is read after the net has been freed */
	int code;                 /* 0 or an errno */
	unsigned seen;            /* counts that host's ranks while the listeners are chosen */
};

/* Zero it before use. Its owner frees `probes` once init is over. */
struct connectivity {
	bool done;
	int rank;
	struct probe *probes;
	size_t count;
};

/* Blocks until every probe has ended, or skips them all if memory has run out. It runs before any
 * link is opened and before the program has the world, so the loop has nothing else to do. */
void connectivity_probe(struct connectivity *connectivity, struct net *net);

#endif
