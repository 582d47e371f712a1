/* The order in which operands are summed. Floating-point addition is not associative, so by
 * default, allreduce, reduce and reduce-scatter follow this one binary tree wherever the order
 * matters. The bits of a result then depend neither on the algorithm nor on the length of the
 * buffer. A hierarchy follows it within each host, and again across the hosts.
 *
 * The tree is that of recursive doubling. If the number of ranks exceeds a power of two by `extra`,
 * the first 2 * extra ranks form pairs. The pairs and the remaining ranks are the leaves of a
 * perfect binary tree. So 6 ranks are summed as ((0 + 1) + (2 + 3)) + (4 + 5). Every subtree is a
 * range of ranks, and is written [first, end). */
#ifndef COLL_ORDER_H
#define COLL_ORDER_H

#include <stdbool.h>

enum {
	ORDER_DEPTH =
		17 /* the most partial sums that a left-to-right walk holds, for 65,536 ranks */
};

static inline int power_of_two_below(int number) /* or equal to it */
{
	return 1 << (31 - __builtin_clz((unsigned)number));
}

/* A rank's position if every unpaired rank counts as two. Measured so, every subtree's width is a
 * power of two. */
static inline int order_position(int ranks, int rank)
{
	int extra = ranks - power_of_two_below(ranks);

	return rank < 2 * extra ? rank : 2 * (rank - extra);
}

/* The first rank of the right half of a subtree that has at least two ranks. */
static inline int order_middle(int ranks, int first, int end)
{
	int extra = ranks - power_of_two_below(ranks);
	int position = (order_position(ranks, first) + order_position(ranks, end)) / 2;

	return position < 2 * extra ? position : position / 2 + extra;
}

/* Whether the last two subtrees of a left-to-right walk, [first, middle) and [middle, end), are the
 * halves of one subtree, so that their sums are added next. */
static inline bool order_joins(int ranks, int first, int middle, int end)
{
	return order_position(ranks, first) + order_position(ranks, end) ==
	       2 * order_position(ranks, middle);
}

#endif
