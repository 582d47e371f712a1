/* The allreduce algorithms. butterfly.c has the steps of recursive doubling and of
 * Rabenseifner's. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

HOT static co_result doubling(struct co *co, struct chunk *chunk)
{
	return doubling_allreduce(co, chunk, visible(&chunk->in), visible(&chunk->out));
}

/* One-shot: every rank sends all its data to every other rank, and reduces locally. */
static co_result direct(struct co *co, struct chunk *chunk)
{
	return direct_reduce_scatter(co, chunk, &chunk->in, true, visible(&chunk->out));
}

static co_result halving(struct co *co, struct chunk *chunk)
{
	return halving_allreduce(co, chunk, visible(&chunk->in), visible(&chunk->out));
}

static co_result ring(struct co *co, struct chunk *chunk)
{
	struct blocks in = pieces_of(chunk, &chunk->in), out = pieces_of(chunk, &chunk->out);
	struct span own = block(&out, chunk->rank);

	CO_BEGIN(co);
	CO_CALL(co, ring_reduce_scatter(co + 1, chunk, &in, own));
	CO_CALL(co, ring_allgather(co + 1, chunk, own, &out));
	CO_END(co);
}

/* Two-shot: a direct reduce-scatter and then a direct allgather. It moves as much data as the ring,
 * in two steps. */
static co_result two_shot(struct co *co, struct chunk *chunk)
{
	struct blocks in = pieces_of(chunk, &chunk->in), out = pieces_of(chunk, &chunk->out);
	struct span own = block(&out, chunk->rank);

	CO_BEGIN(co);
	CO_CALL(co, direct_reduce_scatter(co + 1, chunk, &in, false, own));
	CO_CALL(co, direct_allgather(co + 1, chunk, own, &out));
	CO_END(co);
}

const struct algorithm allreduce_doubling = {"doubling", .run = doubling, .direct_ranks = 2};
const struct algorithm allreduce_halving = {"halving", .run = halving, .shape = CHUNK_SPLIT};
const struct algorithm allreduce_direct = {"direct", .run = direct, .shape = CHUNK_PACKED,
					   .direct_ranks = DIRECT_RANKS};
const struct algorithm allreduce_ring = {"ring", .run = ring, .shape = CHUNK_SPLIT,
					 .reorders = true};
const struct algorithm allreduce_split = {"split", .run = two_shot, .shape = CHUNK_SPLIT};
