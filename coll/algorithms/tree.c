/* Computes a rank's place in the binomial tree that the rooted collectives use. */
#include "coll/algorithms/algorithms.h"

/* Splits the range of ranks as order.h does, and follows the half that contains this rank. The half
 * without the range's root gets its first rank as its own root, which becomes a child of the old
 * root. */
void tree_find(struct tree *tree, const struct chunk *chunk)
{
	struct branch range = {chunk->root, 0, chunk->size};

	tree->parent = -1;
	tree->first = 0;
	tree->end = chunk->size;
	tree->child_count = 0;
	while (range.end - range.first > 1) {
		int middle = order_middle(chunk->size, range.first, range.end);
		struct branch other = {middle, middle, range.end};

		if (range.rank < middle) {
			range.end = middle;
		} else {
			other = (struct branch){range.first, range.first, middle};
			range.first = middle;
		}
		if (range.rank == chunk->rank)
			tree->children[tree->child_count++] = other;
		if (other.rank == chunk->rank) {
			tree->parent = range.rank;
			tree->first = other.first;
			tree->end = other.end;
		}
		if (other.first <= chunk->rank && chunk->rank < other.end)
			range = other;
	}
}
