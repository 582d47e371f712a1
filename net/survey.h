/* For the doctor: between the meeting and the first link, a rank knocks at one door on every other
 * host. Links open on first use and from either end, so init alone tries few of these paths. */
#ifndef NET_SURVEY_H
#define NET_SURVEY_H

#include "net/net.h"

struct knock {
	struct survey *survey;
	int rank;
	struct card card; /* that rank's, since it is read after the net has gone */
	int code;         /* 0 or an errno */
	unsigned seen;    /* ranks of that host, while the doors are chosen */
	struct watch watch;
	struct timer silence;
};

/* It starts as zeros. Its owner frees `knocks`, once init is over. */
struct survey {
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
bool survey_start(struct survey *survey, struct net *net, void (*done)(struct net *));
/* At any point. NULL is ignored. */
void survey_stop(struct survey *survey);

#endif
