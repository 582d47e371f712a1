/* Inclusive and exclusive scan. Each partial sum covers a range of ranks, so operands stay in
 * order. */
#include "coll/algorithms/algorithms.h"

static bool is_exclusive(const struct chunk *chunk)
{
	return chunk->op->future.kind == TUTTI_KIND_EXSCAN;
}

/* Stores `sum`, which covers `terms` ranks, as this rank's result. */
static void keep(struct chunk *chunk, struct span sum, int terms)
{
	span_copy(visible(&chunk->out), sum);
	if (chunk->op->plan.divisor > 1)
		chunk_average(chunk, visible(&chunk->out), (uint32_t)terms);
}

/* After the step at distance d, a rank's sum covers the 2d ranks that end with it. An exclusive
 * scan first moves every input one rank up, and goes on without rank 0. */
static co_result doubling(struct co *co, struct chunk *chunk)
{
	int rank = chunk->rank, first = is_exclusive(chunk);

	CO_BEGIN(co);
	co->sum = visible(&chunk->in);
	if (is_exclusive(chunk)) {
		if (rank + 1 < chunk->size)
			chunk_send(chunk, rank + 1, co->sum);
		if (!chunk_scratch(chunk, &co->sum, co->sum.size))
			return CO_WAITING;
		if (rank > 0)
			chunk_recv(chunk, rank - 1, co->sum);
		CO_STEP(co, chunk);
	}
	if (rank < first)
		CO_RETURN(co);
	for (co->step = 1; co->step < chunk->size; co->step *= 2) {
		struct span own = co->sum;

		if (rank + co->step < chunk->size)
			chunk_send(chunk, rank + co->step, own);
		if (rank - co->step >= first) {
			if (!chunk_scratch(chunk, &co->sum, own.size))
				return CO_WAITING;
			chunk_recv_reduce(chunk, rank - co->step, co->sum, own);
		}
		CO_STEP(co, chunk);
	}
	keep(chunk, co->sum, rank + 1 - first);
	CO_END(co);
}

/* Each rank adds its input to the sum of those before it and passes that on, chunk by chunk. */
static co_result chain(struct co *co, struct chunk *chunk)
{
	struct span in = visible(&chunk->in);
	int rank = chunk->rank;

	CO_BEGIN(co);
	co->sum = in;
	if (rank > 0 && !is_exclusive(chunk)) {
		chunk_recv_reduce(chunk, rank - 1, co->sum = visible(&chunk->out), in);
		CO_FLUSH(co, chunk);
	} else if (rank > 0) {
		if (!chunk_scratch(chunk, &co->spare, in.size) ||
		    !chunk_scratch(chunk, &co->sum, in.size))
			return CO_WAITING;
		chunk_recv(chunk, rank - 1, co->spare);
		CO_FLUSH(co, chunk);
		if (rank + 1 < chunk->size && !chunk_combine(chunk, co->sum, co->spare, in))
			return CO_WAITING;
	}
	if (rank + 1 < chunk->size)
		chunk_send(chunk, rank + 1, co->sum);
	CO_FLUSH(co, chunk);
	if (!is_exclusive(chunk))
		keep(chunk, co->sum, rank + 1);
	else if (rank > 0)
		keep(chunk, co->spare, rank);
	CO_END(co);
}

const struct algorithm scan_doubling = {"doubling", .run = doubling};
const struct algorithm scan_chain = {"chain", .run = chain};
