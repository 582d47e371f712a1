/* The reduce algorithms: binomial tree and chain. */
#include "coll/algorithms/algorithms.h"

/* Adds what each source sends to this rank's data, the last source first, and passes the sum on to
 * `parent`, or keeps it if there is none. */
static co_result relay(struct co *co, struct lane *lane, const struct branch *sources, int count,
		       int parent)
{
	CO_BEGIN(co);
	co->sum = window(&lane->in);
	co->spare = window(&lane->out);
	if (parent >= 0 && count && !lane_scratch(lane, &co->spare, co->sum.size))
		return CO_WAITING;
	for (co->step = count - 1; co->step >= 0; co->step--) {
		lane_recv_reduce(lane, sources[co->step].rank, co->spare, co->sum);
		co->sum = co->spare;
		CO_FLUSH(co, lane);
	}
	if (parent >= 0) {
		lane_send(lane, parent, co->sum);
		CO_FLUSH(co, lane);
	} else {
		span_copy(co->spare, co->sum);
		lane_finish(lane, co->spare);
	}
	CO_END(co);
}

static co_result tree(struct co *co, struct lane *lane)
{
	struct tree tree;

	tree_find(&tree, lane);
	return relay(co, lane, tree.children, tree.child_count, tree.parent);
}

/* The sum travels along the ring, starting after the root. Each rank receives the data only
 * once. */
static co_result chain(struct co *co, struct lane *lane)
{
	struct branch before = {.rank = lane_peer(lane, -1)};
	int root = lane->root;

	return relay(co, lane, &before, before.rank != root,
		     lane->rank == root ? -1 : lane_peer(lane, 1));
}

const struct algorithm reduce_tree = {"tree", .run = tree, .direct_ranks = 2};
const struct algorithm reduce_chain = {"chain", .run = chain, .reorders = true};
