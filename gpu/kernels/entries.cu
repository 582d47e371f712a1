/* The entry points of Tutti's kernels. generate.sh compiles them into ptx.inc, so that building the
 * library needs no CUDA compiler. */
#define DEVICE static inline __attribute__((device))
#include "gpu/kernels/elements.h"

#define KERNEL extern "C" __attribute__((global)) void

/* Every thread of the grid takes elements in turn. */
#define ELEMENTWISE(name) \
	KERNEL tutti_##name(kernel_arguments call) \
	{ \
		uint64_t block = __nvvm_read_ptx_sreg_ntid_x(); \
		uint64_t first = \
			block * __nvvm_read_ptx_sreg_ctaid_x() + __nvvm_read_ptx_sreg_tid_x(); \
\
		for (uint64_t i = first; i < call.count; \
		     i += block * __nvvm_read_ptx_sreg_nctaid_x()) \
			name##_element(&call, i); \
	}

ELEMENTWISE(reduce)
ELEMENTWISE(encode)
ELEMENTWISE(decode)

KERNEL tutti_spin(kernel_arguments call)
{
	uint64_t start = __nvvm_read_ptx_sreg_clock64();

	while (__nvvm_read_ptx_sreg_clock64() - start < call.count)
		continue;
}
