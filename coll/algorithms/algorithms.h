/* Declares every algorithm, and the coroutines that several algorithms share. */
#ifndef COLL_ALGORITHMS_H
#define COLL_ALGORITHMS_H

#include "coll/op/chunk.h"
#include "coll/order.h"

extern const struct algorithm barrier_dissemination, barrier_direct, barrier_topology;
extern const struct algorithm allreduce_doubling, allreduce_direct, allreduce_ring, allreduce_split,
	allreduce_halving, allreduce_topology;
extern const struct algorithm reduce_tree, reduce_chain, reduce_split;
extern const struct algorithm broadcast_tree, broadcast_chain, broadcast_direct, broadcast_topology;
extern const struct algorithm allgather_bruck, allgather_direct, allgather_ring;
extern const struct algorithm gather_tree, gather_direct;
extern const struct algorithm scatter_tree, scatter_direct;
extern const struct algorithm reduce_scatter_doubling, reduce_scatter_direct, reduce_scatter_ring,
	reduce_scatter_halving;
extern const struct algorithm allreduce_compressed, reduce_scatter_compressed;
extern const struct algorithm alltoall_bruck, alltoall_direct;
extern const struct algorithm scan_doubling, scan_chain;

/* choice.c defines the struct algorithm of each of these, since its table picks their phases. */
co_result hierarchy_barrier(struct co *co, struct chunk *chunk);
co_result hierarchy_allreduce(struct co *co, struct chunk *chunk);
co_result hierarchy_broadcast(struct co *co, struct chunk *chunk);
co_result hierarchy_reduce(struct co *co, struct chunk *chunk);
co_result hierarchy_allgather(struct co *co, struct chunk *chunk);
co_result hierarchy_reduce_scatter(struct co *co, struct chunk *chunk);

/* Each of these leaves the final result in `out`, which may be the same memory as the input. */
co_result doubling_allreduce(struct co *co, struct chunk *chunk, struct span in, struct span out);
co_result halving_allreduce(struct co *co, struct chunk *chunk, struct span in, struct span out);
co_result ring_reduce_scatter(struct co *co, struct chunk *chunk, const struct blocks *in,
			      struct span out);
/* If `whole` is true, every rank reduces block 0 of `in`, which makes this an allreduce. */
co_result direct_reduce_scatter(struct co *co, struct chunk *chunk, const struct blocks *in,
				bool whole, struct span out);

/* Sums `count` partial sums in the order of order.h. Number i is block i of `sums`, which is
 * scratch memory, but number `own_index` is `own`. It covers the ranks from starts[i] up to
 * starts[i + 1], or only rank i if `starts` is NULL. `out` may be the same memory as `own`. */
struct terms {
	struct blocks sums;
	const int *starts;
	int count, own_index;
	struct span own;
};

bool sum_terms(struct chunk *chunk, const struct terms *terms, struct span out);

/* The chunk of a buffer, cut into `count` pieces of whole elements, or of a codec's whole blocks.
 */
struct blocks cut_into(const struct chunk *chunk, const struct blocks *side, int count);

/* The same, with a piece for each rank. */
static inline struct blocks pieces_of(const struct chunk *chunk, const struct blocks *side)
{
	return cut_into(chunk, side, chunk->size);
}

/* `own` may be this rank's block of `out`. */
co_result ring_allgather(struct co *co, struct chunk *chunk, struct span own,
			 const struct blocks *out);
co_result direct_allgather(struct co *co, struct chunk *chunk, struct span own,
			   const struct blocks *out);

/* This rank's place in a binomial tree with any root. Every subtree is a range of ranks, so
 * reductions keep rank order, and a subtree's blocks are contiguous. */
struct tree {
	int parent;     /* -1 at the root */
	int first, end; /* this rank's subtree */
	int child_count;
	struct branch {
		int rank, first, end;
	} children[17]; /* the largest and most distant subtree comes first */
};

void tree_find(struct tree *tree, const struct chunk *chunk);

#endif
