/* Allreduce, barrier and broadcast over the wide tree of coll/group/topology.h. Among the many
 * ranks of a host, they take fewer steps than on a binary tree. */
#include "coll/algorithms/algorithms.h"

static const struct topology *topology_of(const struct chunk *chunk)
{
	const tutti_group *group = chunk->op->group;

	return chunk->members ? group->host_topology : group->topology;
}

/* Passes `data` from rank 0 down the tree, but not to the rank `holder`, which has it already. */
static co_result pass_down(struct co *co, struct chunk *chunk, struct span data, int holder)
{
	const struct topology *tree = topology_of(chunk);

	CO_BEGIN(co);
	if (tree->parent >= 0 && chunk->rank != holder) {
		chunk_recv_result(chunk, tree->parent, data, tree->count == 1);
		CO_FLUSH(co, chunk);
	}
	for (int i = tree->count - 1, sent = 0; i > 0; i--) /* the largest subtree first */
		if (tree->starts[i] != holder)
			chunk_send_again(chunk, tree->starts[i], data, sent++ > 0);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

/* With no data, this is a barrier. */
static co_result allreduce(struct co *co, struct chunk *chunk)
{
	const struct topology *tree = topology_of(chunk);
	struct span in = visible(&chunk->in), out = visible(&chunk->out);

	CO_BEGIN(co);
	if (tree->count > 1 && !chunk_scratch(chunk, &co->spare, in.size * (size_t)tree->count))
		return CO_WAITING;
	co->packed = blocks_even(co->spare, in.size);
	for (int i = 1; i < tree->count; i++)
		chunk_recv(chunk, tree->starts[i], block(&co->packed, i));
	CO_FLUSH(co, chunk);
	co->sum = tree->parent < 0 ? out : tree->count > 1 ? block(&co->packed, 0) : in;
	if (in.size &&
	    !sum_terms(chunk, &(struct terms){co->packed, tree->starts, tree->count, 0, in},
		       co->sum))
		return CO_WAITING;
	CO_FLUSH(co, chunk);
	if (tree->parent < 0)
		chunk_finish(chunk, out);
	else
		chunk_send(chunk, tree->parent, co->sum);
	CO_FLUSH(co, chunk);
	CO_CALL(co, pass_down(co + 1, chunk, out, 0));
	CO_END(co);
}

/* A root other than rank 0 first hands the data to rank 0. */
static co_result broadcast(struct co *co, struct chunk *chunk)
{
	struct span data = visible(&chunk->out);

	CO_BEGIN(co);
	if (chunk->root && chunk->rank == chunk->root)
		chunk_send(chunk, 0, data);
	else if (chunk->root && chunk->rank == 0)
		chunk_recv(chunk, chunk->root, data);
	CO_FLUSH(co, chunk);
	CO_CALL(co, pass_down(co + 1, chunk, data, chunk->root));
	CO_END(co);
}

const struct algorithm allreduce_topology = {"topology", .run = allreduce, .shape = CHUNK_PACKED};
const struct algorithm barrier_topology = {"topology", .run = allreduce};
const struct algorithm broadcast_topology = {"topology", .run = broadcast};
