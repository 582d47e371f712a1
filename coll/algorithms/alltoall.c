/* The all-to-all algorithms: direct and Bruck. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* With uneven counts, ranks may have different numbers of chunks. An empty block is sent only in
 * the first chunk, so that the sender's and the receiver's counts are still compared. */
static bool travels(const struct chunk *chunk, struct span data)
{
	return data.size || chunk->from == 0;
}

static co_result direct(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	co->packed = chunk->in;
	if (chunk->op->in_place) {
		if (!chunk_pack(chunk, &co->packed, &chunk->in, 0, chunk->size, 1))
			return CO_WAITING;
		for (int rank = 0; rank < chunk->size; rank++)
			span_copy(block(&co->packed, rank), block(&chunk->in, rank));
	}
	for (int distance = 1; distance < chunk->size; distance++) {
		int to = chunk_peer(chunk, distance);

		if (travels(chunk, block(&co->packed, to)))
			chunk_send(chunk, to, block(&co->packed, to));
	}
	chunk_copy_result(chunk, block(&chunk->out, chunk->rank), block(&co->packed, chunk->rank));
	for (int distance = 1; distance < chunk->size; distance++) {
		int from = chunk_peer(chunk, -distance);

		if (travels(chunk, block(&chunk->out, from)))
			chunk_recv_result(chunk, from, block(&chunk->out, from), true);
	}
	CO_FLUSH(co, chunk);
	CO_END(co);
}

/* Copies the blocks whose index has `bit` set to or from `wire`, and returns the used part of
 * `wire`. */
static struct span shuffle(const struct chunk *chunk, const struct blocks *held, int bit,
			   struct span wire, bool to_wire)
{
	size_t size = 0;

	for (int i = bit; i < chunk->size; i = (i + 1) | bit) {
		struct span own = block(held, i), sent = span_slice(wire, size, own.size);

		span_copy(to_wire ? sent : own, to_wire ? own : sent);
		size += own.size;
	}
	return span_slice(wire, 0, size);
}

/* Bruck's algorithm. Block i must travel i ranks, and makes one hop for each bit that is set in
 * i. */
static co_result bruck(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (!chunk_pack(chunk, &co->packed, &chunk->in, 0, chunk->size, 1) ||
	    !chunk_scratch(chunk, &co->spare, co->packed.all.size))
		return CO_WAITING;
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&co->packed, i), block(&chunk->in, chunk_peer(chunk, i)));
	for (co->step = 1; co->step < chunk->size; co->step *= 2) {
		struct span sent = shuffle(chunk, &co->packed, co->step, co->spare, true);

		/* At most half the blocks are sent, so the incoming ones fit after them. */
		co->sum = span_slice(co->spare, sent.size, sent.size);
		chunk_send(chunk, chunk_peer(chunk, co->step), sent);
		chunk_recv(chunk, chunk_peer(chunk, -co->step), co->sum);
		CO_STEP(co, chunk);
		shuffle(chunk, &co->packed, co->step, co->sum, false);
	}
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&chunk->out, chunk_peer(chunk, -i)), block(&co->packed, i));
	CO_END(co);
}

const struct algorithm alltoall_bruck = {"bruck", .run = bruck, .shape = CHUNK_PACKED,
					 .needs_even = true};
const struct algorithm alltoall_direct = {"direct", .run = direct, .shape = CHUNK_PACKED,
					  .direct_ranks = DIRECT_RANKS};
