/* The connectivity probe of `tutti doctor`. After the bootstrap, each rank connects to one listener
 * on every other host. Links open on first use, so init alone would test few of these paths. */
#ifndef NET_TRANSPORT_CONNECT_CONNECTIVITY_H
#define NET_TRANSPORT_CONNECT_CONNECTIVITY_H

#include "net/net.h"

struct knock {
	struct connectivity *connectivity;
	int rank;
	struct endpoint endpoint; /* a copy, because it is read after the net has been freed */
	int code;                 /* 0 or an errno */
	unsigned seen;            /* counts that host's ranks while the listeners are chosen */
	struct watch watch;
	struct timer silence;
};

/* Zero it before use. Its owner frees `probes` once init is over. */
struct connectivity {
	struct net *net;
	int rank;
	void (*done)(struct net *);
	struct knock *knocks;
	size_t count, started, ended;
	bool blocked;
	int64_t began;
	struct timer step;
};

/* Starts the probes; the loop later calls `done`. Returns false if memory has run out. */
bool connectivity_start(struct connectivity *connectivity, struct net *net,
			void (*done)(struct net *));
/* May be called at any time, also with NULL. */
void connectivity_stop(struct connectivity *connectivity);

#endif
