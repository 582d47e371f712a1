/* The arithmetic of the built-in reductions, with vector code chosen at run time.
 *
 * Pointers may have any alignment. An element's result depends on its operands alone, and not on
 * its place in the array or on the instruction set, so ranks that cut a buffer differently still
 * get the same bits. */
#ifndef COLL_KERNELS_H
#define COLL_KERNELS_H

#include <tutti/base.h>

/* out[i] = left[i] op right[i], over `bytes` of whole elements. `out` may be either operand. */
typedef void kernel_fn(void *out, const void *left, const void *right, size_t bytes);

/* NULL if the type has no such reduction. AVG gives SUM's kernel: finish with kernel_divide. */
kernel_fn *kernel_find(tutti_type type, tutti_op op);

/* Divides `count` elements in place, which turns a sum into an average. */
void kernel_divide(tutti_type type, void *data, size_t count, uint32_t divisor);

/* Convert between F32 and `type`, which is F16 or BF16, rounding to the nearest even. */
void kernel_widen(tutti_type type, float *out, const void *in, size_t count);
void kernel_narrow(tutti_type type, void *out, const float *in, size_t count);

#endif
