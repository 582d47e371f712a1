/* Recognises common kinds of host memory in a few nanoseconds, without asking the CUDA driver. */
#ifndef GPU_CUDA_HOST_RANGES_H
#define GPU_CUDA_HOST_RANGES_H

#include <stdbool.h>

/* Finds the program's data segment and the start of its brk heap. Later calls do nothing. */
void host_ranges_find(void);

/* True if `memory` is in the calling thread's stack, the program's data or bss, the brk heap or, as
 * a rule, the first MiB of an allocation of tutti_alloc. False means that only the driver can tell.
 * Call host_ranges_find first. */
bool host_ranges_contain(const void *memory);

#endif
