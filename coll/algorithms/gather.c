/* Gather, and its mirror image, scatter. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* In the tree algorithms, each rank packs the blocks of its subtree into one buffer. */

static struct span subtree(const struct co *co, const struct tree *tree, int child)
{
	const struct branch *branch = &tree->children[child];

	return blocks_range(&co->packed, branch->first - tree->first, branch->end - tree->first);
}

static co_result gather_up(struct co *co, struct chunk *chunk)
{
	struct tree tree;

	tree_find(&tree, chunk);
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->out, tree.first, tree.end - tree.first, 1))
		return CO_WAITING;
	span_copy(block(&co->packed, chunk->rank - tree.first), visible(&chunk->in));
	for (int i = 0; i < tree.child_count; i++)
		chunk_recv(chunk, tree.children[i].rank, subtree(co, &tree, i));
	CO_FLUSH(co, chunk);
	if (tree.parent >= 0)
		chunk_send(chunk, tree.parent, co->packed.all);
	for (int rank = 0; tree.parent < 0 && rank < chunk->size; rank++)
		span_copy(block(&chunk->out, rank), block(&co->packed, rank));
	CO_FLUSH(co, chunk);
	CO_END(co);
}

static co_result scatter_down(struct co *co, struct chunk *chunk)
{
	struct tree tree;

	tree_find(&tree, chunk);
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->in, tree.first, tree.end - tree.first, 1))
		return CO_WAITING;
	if (tree.parent >= 0)
		chunk_recv(chunk, tree.parent, co->packed.all);
	for (int rank = 0; tree.parent < 0 && rank < chunk->size; rank++)
		span_copy(block(&co->packed, rank), block(&chunk->in, rank));
	CO_FLUSH(co, chunk);
	for (int i = 0; i < tree.child_count; i++)
		chunk_send(chunk, tree.children[i].rank, subtree(co, &tree, i));
	span_copy(visible(&chunk->out), block(&co->packed, chunk->rank - tree.first));
	CO_FLUSH(co, chunk);
	CO_END(co);
}

static co_result gather_linear(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (chunk->rank != chunk->root) {
		chunk_send(chunk, chunk->root, visible(&chunk->in));
	} else {
		for (int distance = 1; distance < chunk->size; distance++)
			chunk_recv_result(chunk, chunk_peer(chunk, distance),
					  block(&chunk->out, chunk_peer(chunk, distance)), true);
		chunk_copy_result(chunk, block(&chunk->out, chunk->rank), visible(&chunk->in));
	}
	CO_FLUSH(co, chunk);
	CO_END(co);
}

static co_result scatter_linear(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (chunk->rank != chunk->root) {
		chunk_recv_result(chunk, chunk->root, visible(&chunk->out), true);
	} else {
		for (int distance = 1; distance < chunk->size; distance++)
			chunk_send(chunk, chunk_peer(chunk, distance),
				   block(&chunk->in, chunk_peer(chunk, distance)));
		chunk_copy_result(chunk, visible(&chunk->out), block(&chunk->in, chunk->rank));
	}
	CO_FLUSH(co, chunk);
	CO_END(co);
}

const struct algorithm gather_tree = {"tree", .run = gather_up, .shape = CHUNK_PACKED};
const struct algorithm gather_direct = {"direct", .run = gather_linear, .shape = CHUNK_PACKED,
					.direct_ranks = DIRECT_RANKS};
const struct algorithm scatter_tree = {"tree", .run = scatter_down, .shape = CHUNK_PACKED};
const struct algorithm scatter_direct = {"direct", .run = scatter_linear, .shape = CHUNK_PACKED,
					 .direct_ranks = DIRECT_RANKS};
