/* The all-to-all algorithms: direct and Bruck. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* With uneven counts, ranks may have different numbers of windows. An empty block is sent only in
 * the first window, so that the sender's and the receiver's counts are still compared. */
static bool travels(const struct lane *lane, struct span data)
{
	return data.size || lane->from == 0;
}

static co_result direct(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	co->packed = lane->in;
	if (lane->op->in_place) {
		if (!lane_pack(lane, &co->packed, &lane->in, 0, lane->size, 1))
			return CO_WAITING;
		for (int rank = 0; rank < lane->size; rank++)
			span_copy(block(&co->packed, rank), block(&lane->in, rank));
	}
	for (int distance = 1; distance < lane->size; distance++) {
		int to = lane_peer(lane, distance);

		if (travels(lane, block(&co->packed, to)))
			lane_send(lane, to, block(&co->packed, to));
	}
	lane_copy_result(lane, block(&lane->out, lane->rank), block(&co->packed, lane->rank));
	for (int distance = 1; distance < lane->size; distance++) {
		int from = lane_peer(lane, -distance);

		if (travels(lane, block(&lane->out, from)))
			lane_recv_result(lane, from, block(&lane->out, from), true);
	}
	CO_FLUSH(co, lane);
	CO_END(co);
}

/* Copies the blocks whose index has `bit` set to or from `wire`, and returns the used part of
 * `wire`. */
static struct span shuffle(const struct lane *lane, const struct blocks *held, int bit,
			   struct span wire, bool to_wire)
{
	size_t size = 0;

	for (int i = bit; i < lane->size; i = (i + 1) | bit) {
		struct span own = block(held, i), sent = span_slice(wire, size, own.size);

		span_copy(to_wire ? sent : own, to_wire ? own : sent);
		size += own.size;
	}
	return span_slice(wire, 0, size);
}

/* Bruck's algorithm. Block i must travel i ranks, and makes one hop for each bit that is set in
 * i. */
static co_result bruck(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (!lane_pack(lane, &co->packed, &lane->in, 0, lane->size, 1) ||
	    !lane_scratch(lane, &co->spare, co->packed.all.size))
		return CO_WAITING;
	for (int i = 0; i < lane->size; i++)
		span_copy(block(&co->packed, i), block(&lane->in, lane_peer(lane, i)));
	for (co->step = 1; co->step < lane->size; co->step *= 2) {
		struct span sent = shuffle(lane, &co->packed, co->step, co->spare, true);

		/* At most half the blocks are sent, so the incoming ones fit after them. */
		co->sum = span_slice(co->spare, sent.size, sent.size);
		lane_send(lane, lane_peer(lane, co->step), sent);
		lane_recv(lane, lane_peer(lane, -co->step), co->sum);
		CO_STEP(co, lane);
		shuffle(lane, &co->packed, co->step, co->sum, false);
	}
	for (int i = 0; i < lane->size; i++)
		span_copy(block(&lane->out, lane_peer(lane, -i)), block(&co->packed, i));
	CO_END(co);
}

const struct algorithm alltoall_bruck = {"bruck", .run = bruck, .shape = WINDOW_PACKED,
					 .needs_even = true};
const struct algorithm alltoall_direct = {"direct", .run = direct, .shape = WINDOW_PACKED,
					  .direct_ranks = DIRECT_RANKS};
