/* Launches the kernel that busy-waits for a number of cycles. */
#include "gpu/kernels/kernels.h"

tutti_status tutti_stream_spin(void *handle, uint64_t cycles)
{
	struct stream stream;

	return status_of(stream_resolve(&stream, handle, NULL, error_last()) &&
			 kernel_launch(KERNEL_SPIN, (struct kernel_arguments){.count = cycles},
				       stream, error_last()));
}
