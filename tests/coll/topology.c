/* The tree that follows caches and NUMA nodes, on imagined hosts. */
#include "coll/group/topology.h"

#include "coll/order.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(topology, .timeout = 60);

enum {
	RANKS = 200
};

static struct endpoint endpoints[RANKS];
static struct net net = {.endpoints = endpoints};
static const struct context context = {.net = &net};

static void bind_ranks(int cpus, int per_cache, int per_node)
{
	for (int rank = 0, cpu; rank < RANKS; rank++) {
		cpu = rank % cpus;
		endpoints[rank].host = 1;
		endpoints[rank].cpus =
			(struct cpu_place){(uint16_t)cpu, 1, (uint16_t)(1 + cpu / per_cache),
					   (uint16_t)(1 + cpu / per_node)};
	}
}

static const char *children_of(int rank, int size)
{
	static char text[1024];
	struct topology *tree = topology_new(&context, NULL, size, rank);
	int used = 0;

	text[0] = '\0';
	for (int i = 1; i < tree->count; i++)
		used += snprintf(text + used, sizeof(text) - (size_t)used, "%d ", tree->starts[i]);
	memory_free(tree);
	return text;
}

Test(topology, one_rank_of_each_cache_and_node_speaks_for_it)
{
	bind_ranks(16, 4, 8);
	cr_assert_str_eq(children_of(0, 16), "1 2 3 4 8 ");
	cr_assert_str_eq(children_of(4, 16), "5 6 7 ");
	cr_assert_str_eq(children_of(8, 16), "9 10 11 12 ");
	cr_assert_str_eq(children_of(9, 16), "");
}

Test(topology, it_is_flat_if_ranks_share_cpus)
{
	bind_ranks(12, 12, 12);
	cr_assert_str_eq(children_of(0, 12), "1 2 4 6 8 9 10 11 ");
	bind_ranks(2, 2, 2);
	cr_assert_str_eq(children_of(0, 12), "1 2 3 4 5 6 7 8 9 10 11 ");
}

static bool is_subtree(int size, int first, int end)
{
	int from = 0, to = size;

	while (to - from > end - first) {
		int middle = order_middle(size, from, to);

		*(first < middle ? &to : &from) = middle;
	}
	return from == first && to == end;
}

Test(topology, all_ranks_agree_on_one_tree_that_keeps_the_order_of_a_sum)
{
	static struct topology *trees[RANKS];

	for (int size = 1; size <= RANKS; size += 1 + size / 8) {
		int edges = 0;

		bind_ranks(size % 3 ? RANKS : 7, 1 + size % 7, 3 * (1 + size % 7));
		for (int rank = 0; rank < size; rank++)
			trees[rank] = topology_new(&context, NULL, size, rank);
		for (int rank = 0; rank < size; rank++) {
			const struct topology *tree = trees[rank];

			cr_assert(tree->starts[0] == rank && tree->starts[1] == rank + 1);
			cr_assert(is_subtree(size, rank, tree->starts[tree->count]));
			for (int i = 1; i < tree->count; i++, edges++) {
				const struct topology *child = trees[tree->starts[i]];

				cr_assert_eq(child->parent, rank);
				cr_assert_eq(child->starts[child->count], tree->starts[i + 1]);
			}
		}
		cr_assert(edges == size - 1 && trees[0]->parent == -1);
		for (int rank = 0; rank < size; rank++)
			memory_free(trees[rank]);
	}
}
