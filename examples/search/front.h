/* The front's side of the searches: many at once, in a libevent loop, through losses of shards. */
#ifndef FRONT_H
#define FRONT_H

#include "shard.h"

#include <event2/event.h>
#include <sys/queue.h>

struct search {
	/* The caller sets these. `done` is called once, from the loop, with TUTTI_OK and `answer`
	 * set, or with a failure and its message. The search is the caller's again from then on. */
	struct query query;
	double deadline; /* by seconds_now */
	void (*done)(struct search *search, tutti_status status, const char *message);

	struct answer answer;

	struct front *front;
	LIST_ENTRY(search) link;
	tutti_future *step;    /* its collectives, or a timer while the group shrinks */
	tutti_future *scanned; /* a promise, for the front's own share */
	struct event *scan;
	int generation; /* of the group that its collectives are on */
	bool cancelled;
};

struct front {
	struct shard *shard;
	struct event_base *base;
	LIST_HEAD(, search) searches;
	tutti_future *shrinking; /* or NULL */
	tutti_group *survivors;
	int generation; /* counts the shrinks */
	bool closing;
};

/* Makes the loop, and attaches Tutti to it. */
void front_open(struct front *front, struct shard *shard);

/* Cancels every search, and returns when all are done. */
void front_close(struct front *front);

void search_start(struct front *front, struct search *search);

/* Aborts it on every shard. Its `done` follows soon. */
void search_cancel(struct search *search);

#endif
