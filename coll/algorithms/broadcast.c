/* Broadcast. The buffer is `out` on every rank. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

static co_result tree(struct co *co, struct chunk *chunk)
{
	struct span data = visible(&chunk->out);
	struct tree tree;

	tree_find(&tree, chunk);
	CO_BEGIN(co);
	if (tree.parent >= 0) {
		chunk_recv_result(chunk, tree.parent, data, !tree.child_count);
		CO_FLUSH(co, chunk);
	}
	for (int i = 0; i < tree.child_count; i++)
		chunk_send_again(chunk, tree.children[i].rank, data, i > 0);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

/* Each rank forwards the data to the next. Successive chunks are pipelined along the chain. */
static co_result chain(struct co *co, struct chunk *chunk)
{
	struct span data = visible(&chunk->out);

	CO_BEGIN(co);
	if (chunk->rank != chunk->root) {
		chunk_recv_result(chunk, chunk_peer(chunk, -1), data,
				  chunk_peer(chunk, 1) == chunk->root);
		CO_FLUSH(co, chunk);
	}
	if (chunk_peer(chunk, 1) != chunk->root) {
		chunk_send(chunk, chunk_peer(chunk, 1), data);
		CO_FLUSH(co, chunk);
	}
	CO_END(co);
}

/* On one host the root writes the data once, and all the others read it. */
static co_result direct(struct co *co, struct chunk *chunk)
{
	struct span data = visible(&chunk->out);

	CO_BEGIN(co);
	if (chunk->rank != chunk->root)
		chunk_recv_result(chunk, chunk->root, data, true);
	for (int distance = 1; chunk->rank == chunk->root && distance < chunk->size; distance++)
		chunk_send_again(chunk, chunk_peer(chunk, distance), data, distance > 1);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

const struct algorithm broadcast_direct = {"direct", .run = direct, .direct_ranks = DIRECT_RANKS};
const struct algorithm broadcast_tree = {"tree", .run = tree};
const struct algorithm broadcast_chain = {"chain", .run = chain};
