/* For the doctor: between the meeting and the first link, a rank knocks at one listener on every
 * other host. Links open on first use and from either end, so init alone tries few of these paths.
 */
#ifndef NET_TRANSPORT_CONNECT_CONNECTIVITY_H
#define NET_TRANSPORT_CONNECT_CONNECTIVITY_H

#include "net/net.h"

struct knock {
	struct connectivity *connectivity;
	int rank;
	struct endpoint endpoint; /* that rank's, since it is read after the net has gone */
	int code;                 /* 0 or an errno */
	unsigned seen;            /* ranks of that host, while the listeners are chosen */
	struct watch watch;
	struct timer silence;
};

/* It starts as zeros. Its owner frees `knocks`, once init is over. */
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

/* `done` runs from the loop. False if memory has run out. */
bool connectivity_start(struct connectivity *connectivity, struct net *net,
			void (*done)(struct net *));
/* At any point. NULL is ignored. */
void connectivity_stop(struct connectivity *connectivity);

#endif
