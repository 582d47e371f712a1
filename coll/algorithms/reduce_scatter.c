/* The reduce-scatter algorithms: ring, direct, recursive doubling and halving. */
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
	if (chunk->size == 1) {
		chunk_copy_result(chunk, out, co->sum);
		CO_FLUSH(co, chunk);
	}
	chunk_finish(chunk, out);
	CO_END(co);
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
	if (!sum_terms(chunk, &(struct terms){co->packed, NULL, chunk->size, chunk->rank, own},
		       out))
		return CO_WAITING;
	CO_FLUSH(co, chunk);
	chunk_finish(chunk, out);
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

/* Allreduces all blocks, and keeps this rank's. That takes few steps and few links. */
static co_result by_allreduce(struct co *co, struct chunk *chunk, bool halves)
{
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->in, 0, chunk->size, 1))
		return CO_WAITING;
	for (int rank = 0; rank < chunk->size; rank++)
		span_copy(block(&co->packed, rank), block(&chunk->in, rank));
	CO_CALL(co, (halves ? halving_allreduce : doubling_allreduce)(co + 1, chunk, co->packed.all,
								      co->packed.all));
	span_copy(visible(&chunk->out), block(&co->packed, chunk->rank));
	CO_END(co);
}

static co_result doubling(struct co *co, struct chunk *chunk)
{
	return by_allreduce(co, chunk, false);
}

static co_result halving(struct co *co, struct chunk *chunk)
{
	return by_allreduce(co, chunk, true);
}

const struct algorithm reduce_scatter_halving = {"halving", .run = halving, .shape = CHUNK_PACKED};
const struct algorithm reduce_scatter_doubling = {"doubling", .run = doubling,
						  .shape = CHUNK_PACKED};
const struct algorithm reduce_scatter_direct = {"direct", .run = direct, .shape = CHUNK_PACKED,
						.direct_ranks = DIRECT_RANKS};
const struct algorithm reduce_scatter_ring = {"ring", .run = ring, .reorders = true,
					      .direct_ranks = 2};
