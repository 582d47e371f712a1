/* Allreduce. */
#include "coll/algorithms/algorithms.h"

/* Recursive doubling needs a power of two. The first 2 * extra ranks pair up, and the odd one of
 * each pair stands for both, so every partial sum covers a range of ranks. */
static int doubling_partner(const struct lane *lane, int extra, int bit)
{
	int place = (lane->rank < 2 * extra ? lane->rank / 2 : lane->rank - extra) ^ bit;

	return place < extra ? 2 * place + 1 : place + extra;
}

co_result doubling_allreduce(struct co *co, struct lane *lane, struct span in, struct span out)
{
	int power = power_of_two_below(lane->size), extra = lane->size - power;
	bool paired = lane->rank < 2 * extra;

	CO_BEGIN(co);
	if (paired && lane->rank % 2 == 0) {
		lane_send(lane, lane->rank + 1, in);
		CO_FLUSH(co, lane);
		lane_recv(lane, lane->rank + 1, out);
		CO_FLUSH(co, lane);
		CO_RETURN(co);
	}
	co->sum = paired ? out : in;
	co->apart = !paired && !lane->op->in_place && in.data != out.data;
	if (paired) {
		lane_recv_reduce(lane, lane->rank - 1, out, in);
		CO_FLUSH(co, lane);
	}
	for (co->step = 1; co->step < power; co->step *= 2) {
		int partner = doubling_partner(lane, extra, co->step);
		struct span next = out;

		/* The new sum must not overwrite the old one while that is still being sent. */
		lane_send(lane, partner, co->sum);
		co->apart = !co->apart && !lane_idle(lane);
		if (co->apart && !lane_scratch(lane, &next, out.size))
			return CO_WAITING;
		lane_recv_reduce(lane, partner, next, co->sum);
		co->sum = next;
		CO_FLUSH(co, lane);
	}
	span_copy(out, co->sum);
	lane_finish(lane, out);
	if (paired) {
		lane_send(lane, lane->rank - 1, out);
		CO_FLUSH(co, lane);
	}
	CO_END(co);
}

HOT static co_result doubling(struct co *co, struct lane *lane)
{
	return doubling_allreduce(co, lane, window(&lane->in), window(&lane->out));
}

/* One step, in which every rank sends everything to every other. */
static co_result direct(struct co *co, struct lane *lane)
{
	return direct_reduce_scatter(co, lane, &lane->in, true, window(&lane->out));
}

/* The window, cut into a piece for each rank. */
static struct blocks pieces(const struct lane *lane, const struct blocks *side)
{
	struct span seen = window(side);
	size_t element = lane->op->precise ? sizeof(float) : lane->op->element;
	size_t size = (size_t)lane->size;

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

/* The ring's traffic in two steps: each rank reduces its own piece, straight from all the others.
 */
static co_result split(struct co *co, struct lane *lane)
{
	struct blocks in = pieces(lane, &lane->in), out = pieces(lane, &lane->out);
	struct span own = block(&out, lane->rank);

	CO_BEGIN(co);
	CO_CALL(co, direct_reduce_scatter(co + 1, lane, &in, false, own));
	CO_CALL(co, direct_allgather(co + 1, lane, own, &out));
	CO_END(co);
}

const struct algorithm allreduce_doubling = {"doubling", .run = doubling};
const struct algorithm allreduce_direct = {"direct", .run = direct, .shape = WINDOW_PACKED};
const struct algorithm allreduce_ring = {"ring", .run = ring, .shape = WINDOW_SPLIT,
					 .reorders = true};
const struct algorithm allreduce_split = {"split", .run = split, .shape = WINDOW_SPLIT};
