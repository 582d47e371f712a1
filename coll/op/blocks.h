/* A struct blocks is a span that is cut into one block for each rank. Only one chunk of each block
 * is visible. A buffer that is not cut is a single block. Sizes are in bytes. */
#ifndef COLL_OP_BLOCKS_H
#define COLL_OP_BLOCKS_H

#include "runtime/base/span.h"

struct blocks {
	struct span all; /* its data is NULL where only the sizes are known */
	const size_t
		*offsets;  /* where each block starts, and the last ends; NULL if they are even */
	size_t widest;     /* even blocks all have this size, until `all` runs out */
	size_t from, most; /* the visible range, which is the same in every block */
};

static inline struct blocks blocks_even(struct span all, size_t each)
{
	return (struct blocks){{all.layout, all.data, all.size}, NULL, each, 0, each};
}

static inline void blocks_view(struct blocks *seen, const struct blocks *blocks, size_t from,
			       size_t most)
{
	*seen = *blocks;
	seen->from = from;
	seen->most = most;
}

static inline size_t block_start(const struct blocks *blocks, int index)
{
	return blocks->offsets ? blocks->offsets[index]
			       : MIN((size_t)index * blocks->widest, blocks->all.size);
}

/* The size of a whole block, not only of its visible part. */
static inline size_t block_size(const struct blocks *blocks, int index)
{
	return block_start(blocks, index + 1) - block_start(blocks, index);
}

static inline struct span block(const struct blocks *blocks, int index)
{
	size_t end = block_start(blocks, index + 1);
	size_t start = MIN(block_start(blocks, index) + blocks->from, end);

	return span_slice(blocks->all, start, MIN(blocks->most, end - start));
}

/* The visible part of a buffer that is not cut. */
static inline struct span visible(const struct blocks *blocks)
{
	size_t start = MIN(blocks->from, blocks->all.size);

	return span_slice(blocks->all, start, MIN(blocks->most, blocks->all.size - start));
}

/* The whole blocks from `first` up to `end`, as one span. */
static inline struct span blocks_range(const struct blocks *blocks, int first, int end)
{
	size_t start = block_start(blocks, first);

	return span_slice(blocks->all, start, block_start(blocks, end) - start);
}

static inline bool blocks_present(const struct blocks *blocks)
{
	return blocks->all.layout || blocks->all.data;
}

#endif
