/* The allreduce algorithms. butterfly.c has the steps of recursive doubling and of
 * Rabenseifner's. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

HOT static co_result doubling(struct co *co, struct lane *lane)
{
	return doubling_allreduce(co, lane, window(&lane->in), window(&lane->out));
}

/* One-shot: every rank sends all its data to every other rank, and reduces locally. */
static co_result direct(struct co *co, struct lane *lane)
{
	return direct_reduce_scatter(co, lane, &lane->in, true, window(&lane->out));
}

/* The window, cut into a piece for each rank. */
static struct blocks pieces(const struct lane *lane, const struct blocks *side)
{
	struct span seen = window(side);
	size_t element = lane_element(lane), size = (size_t)lane->size;

	return blocks_even(seen, (seen.size / element + size - 1) / size * element);
}

static co_result ring(struct co *co, struct lane *lane)
{
	struct blocks in = pieces(lane, &lane->in), out = pieces(lane, &lane->out);
	struct span own = block(&out, lane->rank);

	CO_BEGIN(co);
	CO_CALL(co, ring_reduce_scatter(co + 1, lane, &in, own));
	CO_CALL(co, ring_allgather(co + 1, lane, own, &out));
	CO_END(co);
}

/* Two-shot: a direct reduce-scatter and then a direct allgather. It moves as much data as the ring,
 * in two steps. */
static co_result two_shot(struct co *co, struct lane *lane)
{
	struct blocks in = pieces(lane, &lane->in), out = pieces(lane, &lane->out);
	struct span own = block(&out, lane->rank);

	CO_BEGIN(co);
	CO_CALL(co, direct_reduce_scatter(co + 1, lane, &in, false, own));
	CO_CALL(co, direct_allgather(co + 1, lane, own, &out));
	CO_END(co);
}

const struct algorithm allreduce_doubling = {"doubling", .run = doubling, .direct_ranks = 2};
const struct algorithm allreduce_halving = {"halving", .run = halving_allreduce,
					    .shape = WINDOW_SPLIT};
const struct algorithm allreduce_direct = {"direct", .run = direct, .shape = WINDOW_PACKED,
					   .direct_ranks = DIRECT_RANKS};
const struct algorithm allreduce_ring = {"ring", .run = ring, .shape = WINDOW_SPLIT,
					 .reorders = true};
const struct algorithm allreduce_split = {"split", .run = two_shot, .shape = WINDOW_SPLIT};
