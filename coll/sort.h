/* A stable merge sort of key and value pairs. Unlike qsort it never allocates, and it can pause, so
 * that a large sort does not block the loop. */
#ifndef COLL_SORT_H
#define COLL_SORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pair {
	uint64_t key, value;
};

/* To start a sort, set the first three fields and zero the rest. The result is in `pairs`, which
 * may have been swapped with `spare`. */
struct sorter {
	struct pair *pairs, *spare;
	size_t count;
	/* The current merge: the length of its runs, where it starts, and how many pairs it has
	 * taken from each run. */
	size_t width, start, left, right;
};

/* Moves up to `budget` pairs. Returns true when the sort is finished. */
bool sorter_step(struct sorter *sorter, size_t budget);

/* Sorts in one call, and returns the result. `pairs` must have room for twice `count`, and the
 * result is in either half. */
struct pair *sort_pairs(struct pair *pairs, size_t count);

#endif
