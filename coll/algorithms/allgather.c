/* The allgather algorithms: ring, direct and Bruck. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* In each step a rank passes on the block that it got in the step before. */
co_result ring_allgather(struct co *co, struct lane *lane, struct span own,
			 const struct blocks *out)
{
	CO_BEGIN(co);
	for (co->step = 1; co->step < lane->size; co->step++) {
		lane_send(lane, lane_peer(lane, 1),
			  co->step == 1 ? own : block(out, lane_peer(lane, 1 - co->step)));
		lane_recv_result(lane, lane_peer(lane, -1), block(out, lane_peer(lane, -co->step)),
				 co->step == lane->size - 1);
		CO_STEP(co, lane);
	}
	lane_copy_result(lane, block(out, lane->rank), own);
	CO_END(co);
}

co_result direct_allgather(struct co *co, struct lane *lane, struct span own,
			   const struct blocks *out)
{
	CO_BEGIN(co);
	for (int distance = 1; distance < lane->size; distance++)
		lane_send_again(lane, lane_peer(lane, distance), own, distance > 1);
	lane_copy_result(lane, block(out, lane->rank), own);
	for (int distance = 1; distance < lane->size; distance++) {
		int from = lane_peer(lane, -distance);

		lane_recv_result(lane, from, block(out, from), true);
	}
	CO_STEP(co, lane);
	CO_END(co);
}

/* Bruck's algorithm. Each rank keeps the blocks in a buffer that starts with its own block, and
 * doubles their number in each step. */
static co_result bruck(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (!lane_pack(lane, &co->packed, &lane->out, lane->rank, lane->size, 1))
		return CO_WAITING;
	span_copy(block(&co->packed, 0), window(&lane->in));
	for (co->step = 1; co->step < lane->size; co->step *= 2) {
		int count = MIN(co->step, lane->size - co->step);

		lane_send(lane, lane_peer(lane, -co->step), blocks_range(&co->packed, 0, count));
		lane_recv(lane, lane_peer(lane, co->step),
			  blocks_range(&co->packed, co->step, co->step + count));
		CO_STEP(co, lane);
	}
	for (int i = 0; i < lane->size; i++)
		span_copy(block(&lane->out, lane_peer(lane, i)), block(&co->packed, i));
	CO_END(co);
}

static co_result direct(struct co *co, struct lane *lane)
{
	return direct_allgather(co, lane, window(&lane->in), &lane->out);
}

static co_result ring(struct co *co, struct lane *lane)
{
	return ring_allgather(co, lane, window(&lane->in), &lane->out);
}

const struct algorithm allgather_bruck = {"bruck", .run = bruck, .shape = WINDOW_PACKED};
const struct algorithm allgather_direct = {"direct", .run = direct, .shape = WINDOW_PACKED,
					   .direct_ranks = DIRECT_RANKS};
const struct algorithm allgather_ring = {"ring", .run = ring};
