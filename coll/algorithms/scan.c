/* Inclusive and exclusive scan. Each partial sum covers a range of ranks, so operands stay in
 * order. */
#include "coll/algorithms/algorithms.h"

static bool is_exclusive(const struct lane *lane)
{
	return lane->op->future.kind == TUTTI_KIND_EXSCAN;
}

/* Stores `sum`, which covers `terms` ranks, as this rank's result. */
static void keep(struct lane *lane, struct span sum, int terms)
{
	span_copy(window(&lane->out), sum);
	if (lane->op->plan.divisor > 1)
		lane_average(lane, window(&lane->out), (uint32_t)terms);
}

/* After the step at distance d, a rank's sum covers the 2d ranks that end with it. An exclusive
 * scan first moves every input one rank up, and goes on without rank 0. */
static co_result doubling(struct co *co, struct lane *lane)
{
	int rank = lane->rank, first = is_exclusive(lane);

	CO_BEGIN(co);
	co->sum = window(&lane->in);
	if (is_exclusive(lane)) {
		if (rank + 1 < lane->size)
			lane_send(lane, rank + 1, co->sum);
		if (!lane_scratch(lane, &co->sum, co->sum.size))
			return CO_WAITING;
		if (rank > 0)
			lane_recv(lane, rank - 1, co->sum);
		CO_STEP(co, lane);
	}
	if (rank < first)
		CO_RETURN(co);
	for (co->step = 1; co->step < lane->size; co->step *= 2) {
		struct span own = co->sum;

		if (rank + co->step < lane->size)
			lane_send(lane, rank + co->step, own);
		if (rank - co->step >= first) {
			if (!lane_scratch(lane, &co->sum, own.size))
				return CO_WAITING;
			lane_recv_reduce(lane, rank - co->step, co->sum, own);
		}
		CO_STEP(co, lane);
	}
	keep(lane, co->sum, rank + 1 - first);
	CO_END(co);
}

/* Each rank adds its input to the sum of those before it and passes that on, window by window. */
static co_result chain(struct co *co, struct lane *lane)
{
	struct span in = window(&lane->in);
	int rank = lane->rank;

	CO_BEGIN(co);
	co->sum = in;
	if (rank > 0 && !is_exclusive(lane)) {
		lane_recv_reduce(lane, rank - 1, co->sum = window(&lane->out), in);
		CO_FLUSH(co, lane);
	} else if (rank > 0) {
		if (!lane_scratch(lane, &co->spare, in.size) ||
		    !lane_scratch(lane, &co->sum, in.size))
			return CO_WAITING;
		lane_recv(lane, rank - 1, co->spare);
		CO_FLUSH(co, lane);
		if (rank + 1 < lane->size && !lane_combine(lane, co->sum, co->spare, in))
			return CO_WAITING;
	}
	if (rank + 1 < lane->size)
		lane_send(lane, rank + 1, co->sum);
	CO_FLUSH(co, lane);
	if (!is_exclusive(lane))
		keep(lane, co->sum, rank + 1);
	else if (rank > 0)
		keep(lane, co->spare, rank);
	CO_END(co);
}

const struct algorithm scan_doubling = {"doubling", .run = doubling};
const struct algorithm scan_chain = {"chain", .run = chain};
