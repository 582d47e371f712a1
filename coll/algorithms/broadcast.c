/* Broadcast. The buffer is `out` on every rank. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

static co_result tree(struct co *co, struct lane *lane)
{
	struct span data = window(&lane->out);
	struct tree tree;

	tree_find(&tree, lane);
	CO_BEGIN(co);
	if (tree.parent >= 0) {
		lane_recv_result(lane, tree.parent, data, !tree.child_count);
		CO_FLUSH(co, lane);
	}
	for (int i = 0; i < tree.child_count; i++)
		lane_send_again(lane, tree.children[i].rank, data, i > 0);
	CO_FLUSH(co, lane);
	CO_END(co);
}

/* Each rank forwards the data to the next. Successive windows are pipelined along the chain. */
static co_result chain(struct co *co, struct lane *lane)
{
	struct span data = window(&lane->out);

	CO_BEGIN(co);
	if (lane->rank != lane->root) {
		lane_recv_result(lane, lane_peer(lane, -1), data, lane_peer(lane, 1) == lane->root);
		CO_FLUSH(co, lane);
	}
	if (lane_peer(lane, 1) != lane->root) {
		lane_send(lane, lane_peer(lane, 1), data);
		CO_FLUSH(co, lane);
	}
	CO_END(co);
}

/* On one host the root writes the data once, and all the others read it. */
static co_result direct(struct co *co, struct lane *lane)
{
	struct span data = window(&lane->out);

	CO_BEGIN(co);
	if (lane->rank != lane->root)
		lane_recv_result(lane, lane->root, data, true);
	for (int distance = 1; lane->rank == lane->root && distance < lane->size; distance++)
		lane_send_again(lane, lane_peer(lane, distance), data, distance > 1);
	CO_FLUSH(co, lane);
	CO_END(co);
}

const struct algorithm broadcast_direct = {"direct", .run = direct, .direct_ranks = DIRECT_RANKS};
const struct algorithm broadcast_tree = {"tree", .run = tree};
const struct algorithm broadcast_chain = {"chain", .run = chain};
