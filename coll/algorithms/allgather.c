/* The allgather algorithms: ring, direct and Bruck. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* In each step a rank passes on the block that it got in the step before. */
co_result ring_allgather(struct co *co, struct chunk *chunk, struct span own,
			 const struct blocks *out)
{
	CO_BEGIN(co);
	for (co->step = 1; co->step < chunk->size; co->step++) {
		chunk_send(chunk, chunk_peer(chunk, 1),
			   co->step == 1 ? own : block(out, chunk_peer(chunk, 1 - co->step)));
		chunk_recv_result(chunk, chunk_peer(chunk, -1),
				  block(out, chunk_peer(chunk, -co->step)),
				  co->step == chunk->size - 1);
		CO_STEP(co, chunk);
	}
	chunk_copy_result(chunk, block(out, chunk->rank), own);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

co_result direct_allgather(struct co *co, struct chunk *chunk, struct span own,
			   const struct blocks *out)
{
	CO_BEGIN(co);
	for (int distance = 1; distance < chunk->size; distance++)
		chunk_send_again(chunk, chunk_peer(chunk, distance), own, distance > 1);
	chunk_copy_result(chunk, block(out, chunk->rank), own);
	for (int distance = 1; distance < chunk->size; distance++) {
		int from = chunk_peer(chunk, -distance);

		chunk_recv_result(chunk, from, block(out, from), true);
	}
	CO_STEP(co, chunk);
	CO_END(co);
}

/* Bruck's algorithm. Each rank keeps the blocks in a buffer that starts with its own block, and
 * doubles their number in each step. */
static co_result bruck(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->out, chunk->rank, chunk->size, 1))
		return CO_WAITING;
	span_copy(block(&co->packed, 0), visible(&chunk->in));
	for (co->step = 1; co->step < chunk->size; co->step *= 2) {
		int count = MIN(co->step, chunk->size - co->step);

		chunk_send(chunk, chunk_peer(chunk, -co->step),
			   blocks_range(&co->packed, 0, count));
		chunk_recv(chunk, chunk_peer(chunk, co->step),
			   blocks_range(&co->packed, co->step, co->step + count));
		CO_STEP(co, chunk);
	}
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&chunk->out, chunk_peer(chunk, i)), block(&co->packed, i));
	CO_END(co);
}

static co_result direct(struct co *co, struct chunk *chunk)
{
	return direct_allgather(co, chunk, visible(&chunk->in), &chunk->out);
}

static co_result ring(struct co *co, struct chunk *chunk)
{
	return ring_allgather(co, chunk, visible(&chunk->in), &chunk->out);
}

const struct algorithm allgather_bruck = {"bruck", .run = bruck, .shape = CHUNK_PACKED};
const struct algorithm allgather_direct = {"direct", .run = direct, .shape = CHUNK_PACKED,
					   .direct_ranks = DIRECT_RANKS};
const struct algorithm allgather_ring = {"ring", .run = ring};
