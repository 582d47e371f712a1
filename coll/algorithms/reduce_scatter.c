/* The reduce-scatter algorithms: ring, direct and recursive doubling. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* Each block travels once round the ring, gathering its sum, and ends at its owner. */
co_result ring_reduce_scatter(struct co *co, struct lane *lane, const struct blocks *in,
			      struct span out)
{
	size_t widest = MIN(in->widest, in->most);

	CO_BEGIN(co);
	if (lane->size > 2 && !lane_scratch(lane, &co->spare, 2 * widest))
		return CO_WAITING;
	co->sum = block(in, lane_peer(lane, -1));
	for (co->step = 1; co->step < lane->size; co->step++) {
		struct span own = block(in, lane_peer(lane, -co->step - 1));
		struct span next = co->step == lane->size - 1
					   ? out
					   : span_slice(co->spare, co->step % 2 * widest, own.size);

		lane_send(lane, lane_peer(lane, 1), co->sum);
		lane_recv_reduce(lane, lane_peer(lane, -1), next, own);
		co->sum = next;
		CO_STEP(co, lane);
	}
	span_copy(out, co->sum);
	lane_finish(lane, out);
	CO_END(co);
}

/* Sums in rank order. Only the last addition writes `out`, which may be the same memory as `own`.
 */
static bool fold(struct lane *lane, const struct blocks *others, struct span own, struct span out)
{
	struct span sum = lane->rank == 0 ? own : block(others, 0);

	for (int rank = 1; rank < lane->size; rank++) {
		struct span next = rank == lane->size - 1 ? out : block(others, 0);

		if (!lane_combine(lane, next, sum, rank == lane->rank ? own : block(others, rank)))
			return false;
		sum = next;
	}
	span_copy(out, sum);
	lane_finish(lane, out);
	return true;
}

co_result direct_reduce_scatter(struct co *co, struct lane *lane, const struct blocks *in,
				bool whole, struct span out)
{
	struct span own = block(in, whole ? 0 : lane->rank);

	CO_BEGIN(co);
	if (!lane_scratch(lane, &co->spare, own.size * (size_t)lane->size))
		return CO_WAITING;
	co->packed = blocks_even(co->spare, own.size);
	for (int distance = 1; distance < lane->size; distance++) {
		int to = lane_peer(lane, distance);

		lane_send_again(lane, to, whole ? own : block(in, to), whole && distance > 1);
	}
	for (int distance = 1; distance < lane->size; distance++)
		lane_recv(lane, lane_peer(lane, -distance),
			  block(&co->packed, lane_peer(lane, -distance)));
	CO_STEP(co, lane);
	if (!fold(lane, &co->packed, own, out))
		return CO_WAITING;
	CO_END(co);
}

static co_result ring(struct co *co, struct lane *lane)
{
	return ring_reduce_scatter(co, lane, &lane->in, window(&lane->out));
}

static co_result direct(struct co *co, struct lane *lane)
{
	return direct_reduce_scatter(co, lane, &lane->in, false, window(&lane->out));
}

/* For small data, where steps cost most: allreduce all blocks, and keep this rank's. */
static co_result doubling(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (!lane_pack(lane, &co->packed, &lane->in, 0, lane->size, 1))
		return CO_WAITING;
	for (int rank = 0; rank < lane->size; rank++)
		span_copy(block(&co->packed, rank), block(&lane->in, rank));
	CO_CALL(co, doubling_allreduce(co + 1, lane, co->packed.all, co->packed.all));
	span_copy(window(&lane->out), block(&co->packed, lane->rank));
	CO_END(co);
}

const struct algorithm reduce_scatter_doubling = {"doubling", .run = doubling,
						  .shape = WINDOW_PACKED};
const struct algorithm reduce_scatter_direct = {"direct", .run = direct, .shape = WINDOW_PACKED,
						.direct_ranks = DIRECT_RANKS};
const struct algorithm reduce_scatter_ring = {"ring", .run = ring, .reorders = true,
					      .direct_ranks = 2};
