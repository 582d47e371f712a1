/* The arithmetic of the built-in reductions, with vector code chosen at run time.
 *
 * Pointers may have any alignment. An element's result depends only on its two operands. It does
 * not depend on its position, the instruction set, the operands' order or the thread's
 * floating-point mode, so all ranks get the same bits. Every NaN result is the positive quiet NaN
 * without a payload, and MIN and MAX put -0 below +0. MINLOC and MAXLOC return an operand. */
#ifndef COLL_KERNELS_H
#define COLL_KERNELS_H

#include "coll/kernels/kernel_set.h"

/* NULL if the type has no such reduction. AVG's kernel gives the average of its two operands, also
 * where their sum does not fit. An average of more terms is a SUM, and then kernel_divide. */
kernel_fn *kernel_find(tutti_type type, tutti_op op);

/* Divides `count` elements in place, which turns a sum into an average. `type` is a float, and
 * `divisor` is not 0. F16, BF16 and F32 divide in F32, which holds any divisor up to 2^24. */
void kernel_divide(tutti_type type, void *data, size_t count, uint32_t divisor);

/* Tests whether any float's magnitude reaches a limit, for floats of any size. In each 64-bit word
 * it clears the bits of `signs`, adds `addend`, and looks for a carry into one of those bits. */
bool kernel_carries(const void *data, size_t bytes, uint64_t signs, uint64_t addend);

/* Convert between F32 and `type`, which is F16 or BF16, rounding to the nearest even. A NaN stays
 * a NaN. The buffers do not overlap. */
void kernel_widen(tutti_type type, float *out, const void *in, size_t count);
void kernel_narrow(tutti_type type, void *out, const float *in, size_t count);

/* The kernels behind codec.h. */
const struct codec_kernels *kernel_codec(tutti_compression compression);

/* The sets that this CPU can run, best first, or NULL past the last. Slow: it asks the CPU. */
const struct kernel_set *kernel_set_at(size_t index);

/* The instruction set in use: "avx512", "avx2", "neon" or "portable". */
const char *kernel_set_name(void);

#endif
