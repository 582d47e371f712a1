/* The table of kernels for one instruction set. kernels.h chooses the best set for this CPU. */
#ifndef COLL_KERNEL_SET_H
#define COLL_KERNEL_SET_H

#include "coll/kernels/codec_set.h"

#include <tutti/base.h>

#define KERNEL_TYPES (TUTTI_BOOL + 1)
#define KERNEL_OPS (TUTTI_BXOR + 1)

#define F16_INFINITY 0x7c00
#define BF16_INFINITY 0x7f80
#define F32_INFINITY 0x7f800000
#define F64_INFINITY 0x7ff0000000000000

/* out[i] = left[i] op right[i], over `bytes` of whole elements. `out` may be either operand. */
typedef void kernel_fn(void *out, const void *left, const void *right, size_t bytes);

/* An entry is NULL if the type does not support it. */
struct type_kernels {
	kernel_fn *reduce[KERNEL_OPS];
	void (*divide)(void *data, size_t count, uint32_t divisor);
	void (*widen)(void *out, const void *in, size_t count);
	void (*narrow)(void *out, const void *in, size_t count);
};

struct kernel_set {
	const char *name;
	struct type_kernels types[KERNEL_TYPES];
	bool (*carries)(const void *data, size_t bytes, uint64_t signs, uint64_t addend);
	struct codec_kernels bf16, int8;
};

/* kernels_portable exists everywhere, and the others only on their own architecture. */
extern const struct kernel_set kernels_avx512, kernels_avx2, kernels_neon, kernels_portable;

#endif
