/* Cuts a chunk into pieces, and sums what the ranks have sent for one piece. */
#include "coll/algorithms/algorithms.h"

struct blocks cut_into(const struct chunk *chunk, const struct blocks *side, int count)
{
	struct span seen = visible(side);
	size_t unit = chunk->op->plan.codec ? CODEC_BLOCK_BYTES : chunk_element(chunk);
	size_t round = unit * (size_t)count;

	return blocks_even(seen, (seen.size + round - 1) / round * unit);
}

static int start_of(const struct terms *terms, int index)
{
	return terms->starts ? terms->starts[index] : index;
}

/* The stack holds the subtrees whose right sibling is not summed yet. Only the last addition writes
 * `out`, and every other overwrites the block of its first term. */
bool sum_terms(struct chunk *chunk, const struct terms *terms, struct span out)
{
	struct {
		int index;
		struct span sum;
	} stack[ORDER_DEPTH + 1];
	int depth = 0;

	if (terms->count < 2)
		span_copy(out, terms->own);
	for (int i = 0; i < terms->count; i++) {
		stack[depth].index = i;
		stack[depth++].sum = i == terms->own_index ? terms->own : block(&terms->sums, i);
		while (depth > 1 &&
		       order_joins(chunk->size, start_of(terms, stack[depth - 2].index),
				   start_of(terms, stack[depth - 1].index),
				   start_of(terms, i + 1))) {
			bool last = --depth == 1 && i + 1 == terms->count;
			struct span to = last ? out : block(&terms->sums, stack[depth - 1].index);

			if (chunk->op->plan.kernel)
				chunk_transfer(chunk, chunk->op->plan.kernel, false, to,
					       stack[depth - 1].sum, stack[depth].sum);
			else if (!chunk_combine(chunk, to, stack[depth - 1].sum, stack[depth].sum))
				return false;
			stack[depth - 1].sum = to;
		}
	}
	return true;
}
