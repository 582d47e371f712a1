/* What the server, rank 0, and its workers say to each other. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include "example.h"
#include "network.h"

enum {
	SERVER = 0,
	BATCH = 32,
};

enum tag {
	TAG_PULL,    /* from a worker, empty: it wants the weights */
	TAG_WEIGHTS, /* the answer, a parcel */
	TAG_PUSH,    /* from a worker: a parcel with the gradient of one batch */
	TAG_STOP,    /* from the server, empty: the job is done */
	TAG_NEVER,   /* nobody sends it, so a receive ends only when its peer is gone */
};

struct parcel {
	int64_t version; /* the number of updates in the weights that it is, or comes from */
	float loss;
	float values[WEIGHTS];
};

/* Both return once the job is done, and die if it cannot be. */
void serve(tutti_group *world, const struct images *test, long updates);
void work(tutti_group *world, const struct images *share);

#endif
