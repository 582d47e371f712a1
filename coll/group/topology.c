/* Builds a rank's part of the tree that follows caches and NUMA nodes. */
#include "coll/group/topology.h"

#include "coll/order.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* A node has up to 2 to the power of this many children on one level. A parent reads its children's
 * frames one after another, so on cores of their own a narrow tree is faster. On shared cores, each
 * level costs a round of context switches. */
#define LEVEL_BITS 3
#define OVERSUBSCRIBED_LEVEL_BITS 6

enum distance {
	SAME_CACHE,
	SAME_NODE,
	SAME_HOST,
	OTHER_HOST
};

struct members {
	const struct context *context;
	const int *ranks;
	int size;
};

static const struct endpoint *endpoint_at(const struct members *members, int index)
{
	const struct context *context = members->context;

	return &context->net->endpoints[context_member(
		context, members->ranks ? members->ranks[index] : index)];
}

/* The greatest distance between two of the ranks in [first, end). */
static enum distance spread(const struct members *members, int first, int end)
{
	const struct endpoint *one = endpoint_at(members, first);
	enum distance most = SAME_CACHE;

	for (int index = first + 1; index < end; index++) {
		const struct endpoint *other = endpoint_at(members, index);

		if (!one->host || one->host != other->host)
			return OTHER_HOST;
		if (one->cpus.node != other->cpus.node)
			most = SAME_HOST;
		else if (one->cpus.cache != other->cpus.cache && most == SAME_CACHE)
			most = SAME_NODE;
	}
	return most;
}

/* Counts the CPUs of ranks on one host, and finds out whether some have to share one. Ranks whose
 * CPUs start with the same one are taken to have the same CPUs. */
static void count_cpus(const struct members *members, struct topology *tree)
{
	uint16_t users[CPU_SETSIZE] = {0};

	for (int index = 0; index < members->size; index++) {
		const struct cpu_place *cpus = &endpoint_at(members, index)->cpus;
		int earlier = users[cpus->first % CPU_SETSIZE]++;

		tree->cpus += earlier ? 0 : cpus->count;
		tree->oversubscribed |= cpus->count && earlier >= cpus->count;
	}
}

struct subtree {
	int first, end;
};

/* One level cuts the subtree [first, end) into smaller ones, each of which reports to `first`. It
 * halves up to `bits` times, but leaves whole any subtree whose ranks are closer together than all
 * of [first, end). This returns the piece that contains `rank`. */
static struct subtree piece_with(const struct members *members, struct subtree level, int bits,
				 int rank)
{
	enum distance distance = spread(members, level.first, level.end);
	struct subtree piece = level;

	while (bits-- > 0 && piece.end - piece.first > 1 &&
	       spread(members, piece.first, piece.end) == distance) {
		int middle = order_middle(members->size, piece.first, piece.end);

		*(rank < middle ? &piece.end : &piece.first) = middle;
	}
	return piece;
}

static int ascending(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

struct topology *topology_new(const struct context *context, const int *ranks, int size, int own)
{
	const struct members members = {context, ranks, size};
	struct topology tree = {.parent = -1, .count = 1};
	int starts[ORDER_DEPTH << OVERSUBSCRIBED_LEVEL_BITS] = {own}, end = size;

	if (spread(&members, 0, size) < OTHER_HOST)
		count_cpus(&members, &tree);

	int bits = tree.oversubscribed ? OVERSUBSCRIBED_LEVEL_BITS : LEVEL_BITS;
	for (struct subtree level = {0, size}; level.end - level.first > 1;) {
		struct subtree piece = piece_with(&members, level, bits, own);

		for (int child = piece.end; level.first == own && child < level.end;
		     child = piece_with(&members, level, bits, child).end)
			starts[tree.count++] = child;
		if (level.first != own && piece.first == own) {
			tree.parent = level.first;
			end = piece.end;
		}
		level = piece;
	}
	qsort(starts, (size_t)tree.count, sizeof(*starts), ascending);
	starts[tree.count] = end;

	size_t bytes = ((size_t)tree.count + 1) * sizeof(*starts);
	struct topology *copy = memory_alloc(sizeof(tree) + bytes);
	if (copy) {
		*copy = tree;
		memcpy(copy->starts, starts, bytes);
	}
	return copy;
}
