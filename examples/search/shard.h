/* One rank's part in the searches.
 *
 * A search is two collectives: a broadcast of the query from rank 0, the front, and a reduction of
 * the answers to it. Every rank posts both, whatever becomes of the first, so that the ranks stay
 * in step when a search is aborted or times out. */
#ifndef SHARD_H
#define SHARD_H

#include "nearest.h"

enum {
	FRONT = 0
};

struct shard {
	tutti_group *world;
	tutti_group *group; /* the ranks that are left */
	tutti_op top_k;
	struct images images;
};

/* The life of every rank but the front: it returns once the front has gone. */
void shard_serve(struct shard *shard);

#endif
