/* The reduce-scatter algorithms: ring, direct and recursive doubling. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* Each block travels once round the ring, gathering its sum, and ends at its owner. */
co_result ring_reduce_scatter(struct co *co, struct chunk *chunk, const struct blocks *in,
			      struct span out)
{
	size_t widest = MIN(in->widest, in->most);

	CO_BEGIN(co);
	if (chunk->size > 2 && !chunk_scratch(chunk, &co->spare, 2 * widest))
		return CO_WAITING;
	co->sum = block(in, chunk_peer(chunk, -1));
	for (co->step = 1; co->step < chunk->size; co->step++) {
		struct span own = block(in, chunk_peer(chunk, -co->step - 1));
		struct span next = co->step == chunk->size - 1
					   ? out
					   : span_slice(co->spare, co->step % 2 * widest, own.size);

		chunk_send(chunk, chunk_peer(chunk, 1), co->sum);
		chunk_recv_reduce(chunk, chunk_peer(chunk, -1), next, own);
		co->sum = next;
		CO_STEP(co, chunk);
	}
	span_copy(out, co->sum);
	chunk_finish(chunk, out);
	CO_END(co);
}

/* Sums in rank order. Only the last addition writes `out`, which may be the same memory as `own`.
 */
static bool fold(struct chunk *chunk, const struct blocks *others, struct span own, struct span out)
{
	struct span sum = chunk->rank == 0 ? own : block(others, 0);

	for (int rank = 1; rank < chunk->size; rank++) {
		struct span next = rank == chunk->size - 1 ? out : block(others, 0);

		if (!chunk_combine(chunk, next, sum,
				   rank == chunk->rank ? own : block(others, rank)))
			return false;
		sum = next;
	}
	span_copy(out, sum);
	chunk_finish(chunk, out);
	return true;
}

co_result direct_reduce_scatter(struct co *co, struct chunk *chunk, const struct blocks *in,
				bool whole, struct span out)
{
	struct span own = block(in, whole ? 0 : chunk->rank);

	CO_BEGIN(co);
	if (!chunk_scratch(chunk, &co->spare, own.size * (size_t)chunk->size))
		return CO_WAITING;
	co->packed = blocks_even(co->spare, own.size);
	for (int distance = 1; distance < chunk->size; distance++) {
		int to = chunk_peer(chunk, distance);

		chunk_send_again(chunk, to, whole ? own : block(in, to), whole && distance > 1);
	}
	for (int distance = 1; distance < chunk->size; distance++)
		chunk_recv(chunk, chunk_peer(chunk, -distance),
			   block(&co->packed, chunk_peer(chunk, -distance)));
	CO_STEP(co, chunk);
	if (!fold(chunk, &co->packed, own, out))
		return CO_WAITING;
	CO_END(co);
}

static co_result ring(struct co *co, struct chunk *chunk)
{
	return ring_reduce_scatter(co, chunk, &chunk->in, visible(&chunk->out));
}

static co_result direct(struct co *co, struct chunk *chunk)
{
	return direct_reduce_scatter(co, chunk, &chunk->in, false, visible(&chunk->out));
}

/* For small data, where steps cost most: allreduce all blocks, and keep this rank's. */
static co_result doubling(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->in, 0, chunk->size, 1))
		return CO_WAITING;
	for (int rank = 0; rank < chunk->size; rank++)
		span_copy(block(&co->packed, rank), block(&chunk->in, rank));
	CO_CALL(co, doubling_allreduce(co + 1, chunk, co->packed.all, co->packed.all));
	span_copy(visible(&chunk->out), block(&co->packed, chunk->rank));
	CO_END(co);
}

const struct algorithm reduce_scatter_doubling = {"doubling", .run = doubling,
						  .shape = CHUNK_PACKED};
const struct algorithm reduce_scatter_direct = {"direct", .run = direct, .shape = CHUNK_PACKED,
						.direct_ranks = DIRECT_RANKS};
const struct algorithm reduce_scatter_ring = {"ring", .run = ring, .reorders = true,
					      .direct_ranks = 2};
