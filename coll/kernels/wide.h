/* Wide terms, whose sum cannot overflow, for averages. A wide float is a pair of its own type: the
 * value, and the value scaled down by a power of two. The second sum is used only where the first
 * is not finite, so small values keep every bit. A wide integer has 64 bits, or twice as many.
 *
 * `most` is the largest number of terms in any sum, up to 2^30. Buffers are aligned for their
 * elements, and do not overlap. */
#ifndef COLL_WIDE_H
#define COLL_WIDE_H

#include "coll/kernels/kernels.h"

/* How many times as large as an element its wide term is. */
size_t wide_scale(tutti_type type);

/* The kernel that adds wide terms. */
kernel_fn *wide_sum(tutti_type type);

/* False if these floats are so small that no sum of `most` like them overflows. */
bool wide_needed(tutti_type type, const void *data, size_t count, uint32_t most);

void wide_make(tutti_type type, void *wide, const void *in, size_t count, uint32_t most);

/* Turns wide sums of `terms` terms into averages. Those of integers are rounded toward zero. */
void wide_average(tutti_type type, void *out, const void *wide, size_t count, uint32_t most,
		  uint32_t terms);

#endif
