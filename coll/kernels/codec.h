/* Compresses floats for the network, and expands them again. Values are taken in blocks of
 * CODEC_BLOCK, and the last block is padded. The encoded bytes and the decoded values depend
 * neither on the instruction set nor on the thread's floating-point mode. */
#ifndef COLL_CODEC_H
#define COLL_CODEC_H

#include "coll/kernels/codec_set.h"
#include "runtime/base/span.h"

#include <tutti/base.h>

#define CODEC_BLOCK_BYTES (CODEC_BLOCK * sizeof(float)) /* before compression */

struct codec {
	const char *name;
	tutti_compression compression;
	size_t encoded_bytes; /* of a block */
};

/* NULL unless the value names a compression. */
const struct codec *codec_find(tutti_compression compression);

/* The size of `bytes` of floats once they are encoded. */
static inline size_t codec_size(const struct codec *codec, size_t bytes)
{
	return (bytes + CODEC_BLOCK_BYTES - 1) / CODEC_BLOCK_BYTES * codec->encoded_bytes;
}

/* Unless `errors` is NULL, it gets what rounding has taken from each finite value. */
void codec_encode(const struct codec *codec, char *wire, struct span values, char *errors);

/* Unless `addend` is empty, it is added to the values. It may be the same memory. */
void codec_decode(const struct codec *codec, struct span values, const char *wire,
		  struct span addend);

#endif
