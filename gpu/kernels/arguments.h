/* The one parameter of each of Tutti's kernels. After a change, run generate.sh. */
#ifndef GPU_KERNELS_ARGUMENTS_H
#define GPU_KERNELS_ARGUMENTS_H

#include <tutti/base.h>

enum {
	KERNEL_INPUTS_MAX = 8
};

/* The bytes of an element's key. NCCL has no 16-bit integers. */
#define KEY_WIDTH(width) ((width) == 8 ? 8 : 4)

/* An element's type and reduction. A BOOL has only the bitwise reductions. */
struct element {
	uint64_t infinity; /* its bits, or 0 for an integer */
	uint32_t type, op, width, is_signed;
};

struct kernel_arguments {
	uint64_t count; /* of elements, or of cycles for the spin */
	struct element element;
	void *out;
	const void *in[KERNEL_INPUTS_MAX];
	uint32_t inputs;
};

#endif
