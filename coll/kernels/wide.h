/* Averages are summed as wide terms, whose sum cannot overflow. A wide float is a pair: the value,
 * and the value scaled down by a power of two. The scaled sum is used only where the plain sum is
 * not finite, so small values keep every bit. A wide integer has 64 bits, or 128 for a 64-bit type.
 *
 * `most` is the largest number of terms in any sum, up to 2^30. Buffers must be aligned for their
 * elements, and must not overlap. */
#ifndef COLL_WIDE_H
#define COLL_WIDE_H

#include "coll/kernels/kernels.h"

/* The size of a wide term divided by the size of an element. */
size_t wide_scale(tutti_type type);

/* The kernel that adds wide terms. */
kernel_fn *wide_sum(tutti_type type);

/* Returns false if these floats are small enough that a sum of `most` of them cannot overflow. */
bool wide_needed(tutti_type type, const void *data, size_t count, uint32_t most);

void wide_make(tutti_type type, void *wide, const void *in, size_t count, uint32_t most);

/* Turns wide sums of `terms` terms into averages. Those of integers are rounded toward zero. */
void wide_average(tutti_type type, void *out, const void *wide, size_t count, uint32_t most,
		  uint32_t terms);

#endif
