/* Gather, and its mirror image, scatter. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* In the tree algorithms, each rank packs the blocks of its subtree into one buffer. */

static struct span subtree(const struct co *co, const struct tree *tree, int child)
{
	const struct branch *branch = &tree->children[child];

	return blocks_range(&co->packed, branch->first - tree->first, branch->end - tree->first);
}

static co_result gather_up(struct co *co, struct lane *lane)
{
	struct tree tree;

	tree_find(&tree, lane);
	CO_BEGIN(co);
	if (!lane_pack(lane, &co->packed, &lane->out, tree.first, tree.end - tree.first, 1))
		return CO_WAITING;
	span_copy(block(&co->packed, lane->rank - tree.first), window(&lane->in));
	for (int i = 0; i < tree.child_count; i++)
		lane_recv(lane, tree.children[i].rank, subtree(co, &tree, i));
	CO_FLUSH(co, lane);
	if (tree.parent >= 0)
		lane_send(lane, tree.parent, co->packed.all);
	for (int rank = 0; tree.parent < 0 && rank < lane->size; rank++)
		span_copy(block(&lane->out, rank), block(&co->packed, rank));
	CO_FLUSH(co, lane);
	CO_END(co);
}

static co_result scatter_down(struct co *co, struct lane *lane)
{
	struct tree tree;

	tree_find(&tree, lane);
	CO_BEGIN(co);
	if (!lane_pack(lane, &co->packed, &lane->in, tree.first, tree.end - tree.first, 1))
		return CO_WAITING;
	if (tree.parent >= 0)
		lane_recv(lane, tree.parent, co->packed.all);
	for (int rank = 0; tree.parent < 0 && rank < lane->size; rank++)
		span_copy(block(&co->packed, rank), block(&lane->in, rank));
	CO_FLUSH(co, lane);
	for (int i = 0; i < tree.child_count; i++)
		lane_send(lane, tree.children[i].rank, subtree(co, &tree, i));
	span_copy(window(&lane->out), block(&co->packed, lane->rank - tree.first));
	CO_FLUSH(co, lane);
	CO_END(co);
}

static co_result gather_linear(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (lane->rank != lane->root) {
		lane_send(lane, lane->root, window(&lane->in));
	} else {
		for (int distance = 1; distance < lane->size; distance++)
			lane_recv_result(lane, lane_peer(lane, distance),
					 block(&lane->out, lane_peer(lane, distance)), true);
		lane_copy_result(lane, block(&lane->out, lane->rank), window(&lane->in));
	}
	CO_FLUSH(co, lane);
	CO_END(co);
}

static co_result scatter_linear(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (lane->rank != lane->root) {
		lane_recv_result(lane, lane->root, window(&lane->out), true);
	} else {
		for (int distance = 1; distance < lane->size; distance++)
			lane_send(lane, lane_peer(lane, distance),
				  block(&lane->in, lane_peer(lane, distance)));
		lane_copy_result(lane, window(&lane->out), block(&lane->in, lane->rank));
	}
	CO_FLUSH(co, lane);
	CO_END(co);
}

const struct algorithm gather_tree = {"tree", .run = gather_up, .shape = WINDOW_PACKED};
const struct algorithm gather_direct = {"direct", .run = gather_linear, .shape = WINDOW_PACKED,
					.direct_ranks = DIRECT_RANKS};
const struct algorithm scatter_tree = {"tree", .run = scatter_down, .shape = WINDOW_PACKED};
const struct algorithm scatter_direct = {"direct", .run = scatter_linear, .shape = WINDOW_PACKED,
					 .direct_ranks = DIRECT_RANKS};
