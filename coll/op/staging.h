/* Converts each chunk of a staged operation before and after the algorithm. Device memory is
 * replaced by a copy, and several local buffers are summed into one. With options.precise, 16-bit
 * floats become F32. The terms of an average become wide, or with compression are divided, and
 * options.residual is added to them. */
#ifndef COLL_OP_STAGING_H
#define COLL_OP_STAGING_H

#include "coll/op/op.h"

/* Points the chunk's `in` and `out` at other memory where needed. Returns false if memory has run
 * out, or if the chunk must wait for a backend. */
bool staging_before(struct chunk *chunk);
/* The second half of staging_before, which a backend calls once the data is in host memory. */
bool staging_convert(struct chunk *chunk);
/* The conversion itself, which average_run calls once it knows whether the chunk is wide. */
bool staging_load(struct chunk *chunk);

void staging_after(struct chunk *chunk);

/* How many blocks the input of a reduction has. */
static inline int staging_inputs(const struct chunk *chunk)
{
	return chunk->op->future.kind == TUTTI_KIND_REDUCE_SCATTER ? chunk->size : 1;
}

/* The same chunk of another local buffer. */
static inline struct span staging_local(const struct chunk *chunk, const struct blocks *like,
					size_t local, int index)
{
	struct blocks blocks = *like;

	blocks.all.data = chunk->locals[local];
	return block(&blocks, index);
}

#endif
