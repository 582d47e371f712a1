/* A stable merge sort of key and value pairs, which can be done a little at a time. */
#ifndef COLL_SORT_H
#define COLL_SORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pair {
	uint64_t key, value;
};

/* Set the first three fields, and zero the rest. The result ends up in `pairs`, which may have
 * changed places with `spare`. */
struct sorter {
	struct pair *pairs, *spare;
	size_t count;
	size_t width, start, left, right; /* the merge in hand, and how far each half has come */
};

/* Moves about `budget` pairs. True when they are sorted. */
bool sorter_step(struct sorter *sorter, size_t budget);

/* All at once. `pairs` has room for twice the count, and the result is in either half. */
struct pair *sort_pairs(struct pair *pairs, size_t count);

#endif
