/* The reduce algorithms: binomial tree, chain and split. */
#include "coll/algorithms/algorithms.h"

/* Adds what each source sends to this rank's data, the last source first, and passes the sum on to
 * `parent`, or keeps it if there is none. */
static co_result relay(struct co *co, struct chunk *chunk, const struct branch *sources, int count,
		       int parent)
{
	CO_BEGIN(co);
	co->sum = visible(&chunk->in);
	co->spare = visible(&chunk->out);
	if (parent >= 0 && count && !chunk_scratch(chunk, &co->spare, co->sum.size))
		return CO_WAITING;
	for (co->step = count - 1; co->step >= 0; co->step--) {
		chunk_recv_reduce(chunk, sources[co->step].rank, co->spare, co->sum);
		co->sum = co->spare;
		CO_FLUSH(co, chunk);
	}
	if (parent >= 0) {
		chunk_send(chunk, parent, co->sum);
		CO_FLUSH(co, chunk);
	} else {
		span_copy(co->spare, co->sum);
		chunk_finish(chunk, co->spare);
	}
	CO_END(co);
}

static co_result tree(struct co *co, struct chunk *chunk)
{
	struct tree tree;

	tree_find(&tree, chunk);
	return relay(co, chunk, tree.children, tree.child_count, tree.parent);
}

/* The sum travels along the ring, starting after the root. Each rank receives the data only
 * once. */
static co_result chain(struct co *co, struct chunk *chunk)
{
	struct branch before = {.rank = chunk_peer(chunk, -1)};
	int root = chunk->root;

	return relay(co, chunk, &before, before.rank != root,
		     chunk->rank == root ? -1 : chunk_peer(chunk, 1));
}

/* Each rank sums one piece of the chunk, and sends the sum to the root. */
static co_result split(struct co *co, struct chunk *chunk)
{
	struct blocks in = pieces_of(chunk, &chunk->in), out = pieces_of(chunk, &chunk->out);
	bool is_root = chunk->rank == chunk->root;

	CO_BEGIN(co);
	co->sum = block(&out, chunk->rank);
	if (!is_root && !chunk_scratch(chunk, &co->sum, block(&in, chunk->rank).size))
		return CO_WAITING;
	CO_CALL(co, direct_reduce_scatter(co + 1, chunk, &in, false, co->sum));
	if (!is_root)
		chunk_send(chunk, chunk->root, co->sum);
	for (int distance = 1; is_root && distance < chunk->size; distance++)
		chunk_recv_result(chunk, chunk_peer(chunk, distance),
				  block(&out, chunk_peer(chunk, distance)), true);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

const struct algorithm reduce_split = {"split", .run = split, .shape = CHUNK_SPLIT};
const struct algorithm reduce_tree = {"tree", .run = tree, .direct_ranks = 2};
const struct algorithm reduce_chain = {"chain", .run = chain, .reorders = true};
