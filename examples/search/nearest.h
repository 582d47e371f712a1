/* Finding the images nearest to a query: on one shard, and by merging the answers of two. */
#ifndef NEAREST_H
#define NEAREST_H

#include "fashion.h"

#include <tutti/tutti.h>

enum {
	K_MAX = 32
};

struct query {
	uint8_t pixels[PIXELS];
	int32_t k;
};

struct neighbour {
	int32_t distance; /* squared, over all pixels */
	int32_t index, label;
};

/* The `count` nearest, at most k, in order of distance and then of index. */
struct answer {
	int32_t k, count;
	int32_t searched; /* images, which tells whether any shard is missing */
	struct neighbour nearest[K_MAX];
};

void nearest_scan(const struct images *shard, const struct query *query, struct answer *answer);

/* A reduction of records, each a struct answer. Dies if it cannot be registered. */
tutti_op nearest_register(tutti_group *world);

#endif
