/* Allreduce and reduce-scatter with compressed messages. Each rank gets the others' terms of its
 * own block, and sums them in F32. An allreduce then compresses the sum, and every rank, its owner
 * too, expands the same bytes. So a value is rounded twice at most, for any number of ranks. */
#include "coll/algorithms/algorithms.h"

/* The encoded form of `values`, in rank's place of `places`. */
static struct span encoded(const struct chunk *chunk, const struct blocks *places, int rank,
			   struct span values)
{
	return span_slice(block(places, rank), 0, codec_size(chunk->op->plan.codec, values.size));
}

/* Encodes `values`, which stand for block `rank` of `in`, into that rank's place. */
static struct span encode(const struct co *co, const struct chunk *chunk, const struct blocks *in,
			  int rank, struct span values)
{
	struct span wire = encoded(chunk, &co->packed, rank, values);

	codec_encode(chunk->op->plan.codec, wire.data, values,
		     chunk->residual ? chunk->residual + block_start(in, rank) : NULL);
	return wire;
}

/* Leaves co->packed with a free place for each rank's encoded block. */
static co_result sum_own_block(struct co *co, struct chunk *chunk, const struct blocks *in,
			       struct span out)
{
	const struct codec *codec = chunk->op->plan.codec;
	struct span own = block(in, chunk->rank);
	size_t size = (size_t)chunk->size, widest = 0, each = codec_size(codec, own.size);
	struct blocks terms;

	CO_BEGIN(co);
	for (int rank = 0; rank < chunk->size; rank++)
		widest = MAX(widest, codec_size(codec, block(in, rank).size));
	co->packed = blocks_even(span_of(NULL, 0), widest);
	if (!chunk_scratch(chunk, &co->packed.all, size * widest) ||
	    !chunk_scratch(chunk, &co->spare, size * each))
		return CO_WAITING;
	terms = blocks_even(co->spare, each);
	for (int distance = 1; distance < chunk->size; distance++) {
		int to = chunk_peer(chunk, distance), from = chunk_peer(chunk, -distance);

		chunk_send(chunk, to, encode(co, chunk, in, to, block(in, to)));
		chunk_recv(chunk, from, block(&terms, from));
	}
	CO_STEP(co, chunk);
	terms = blocks_even(co->spare, each);
	for (int distance = 1; distance < chunk->size; distance++)
		codec_decode(codec, out, block(&terms, chunk_peer(chunk, distance)).data,
			     distance == 1 ? own : out);
	CO_END(co);
}

static co_result reduce_scatter(struct co *co, struct chunk *chunk)
{
	return sum_own_block(co, chunk, &chunk->in, visible(&chunk->out));
}

static co_result allreduce(struct co *co, struct chunk *chunk)
{
	struct blocks in = pieces_of(chunk, &chunk->in), out = pieces_of(chunk, &chunk->out);
	struct span own = block(&out, chunk->rank);

	CO_BEGIN(co);
	CO_CALL(co, sum_own_block(co + 1, chunk, &in, own));
	co->packed = co[1].packed;
	co->sum = encode(co, chunk, &in, chunk->rank, own);
	for (int distance = 1; distance < chunk->size; distance++) {
		int from = chunk_peer(chunk, -distance);

		chunk_send_again(chunk, chunk_peer(chunk, distance), co->sum, distance > 1);
		chunk_recv(chunk, from, encoded(chunk, &co->packed, from, block(&out, from)));
	}
	CO_STEP(co, chunk);
	for (int rank = 0; rank < chunk->size; rank++)
		codec_decode(chunk->op->plan.codec, block(&out, rank),
			     block(&co->packed, rank).data, span_of(NULL, 0));
	CO_END(co);
}

const struct algorithm allreduce_compressed = {"compressed", .run = allreduce,
					       .shape = CHUNK_SPLIT};
const struct algorithm reduce_scatter_compressed = {"compressed", .run = reduce_scatter,
						    .shape = CHUNK_PACKED};
