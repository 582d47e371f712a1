/* The kernels of one compression, for one instruction set. They work on whole blocks. */
#ifndef COLL_CODEC_SET_H
#define COLL_CODEC_SET_H

#include <stddef.h>

/* These are part of the wire format. */
enum {
	CODEC_BLOCK = 128, /* floats */
	CODEC_BF16_BYTES = 2 * CODEC_BLOCK,
	CODEC_INT8_BYTES = sizeof(float) + CODEC_BLOCK,
};

struct codec_kernels {
	/* Unless `errors` is NULL, it gets what rounding has taken from each finite value, and 0
	 * for any other. */
	void (*encode)(char *wire, const char *values, char *errors, size_t blocks);
	/* Unless `addend` is NULL, it is added to the values. It may be the same memory. */
	void (*decode)(char *values, const char *wire, const char *addend, size_t blocks);
};

#endif
