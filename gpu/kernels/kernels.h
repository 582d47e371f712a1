/* Launches Tutti's own kernels. The driver compiles their PTX at the first launch on a device,
 * which may wait for the work on that device. */
#ifndef GPU_KERNELS_KERNELS_H
#define GPU_KERNELS_KERNELS_H

#include "gpu/cuda/device.h"
#include "gpu/kernels/arguments.h"

enum device_kernel {
	KERNEL_REDUCE, /* combines all inputs; it has no average and no user's reduction */
	KERNEL_ENCODE, /* turns floats into integer keys, whose MIN or MAX propagates NaN */
	KERNEL_DECODE,
	KERNEL_SPIN,
	DEVICE_KERNELS
};

/* `type` is a built-in type. */
struct element element_of(tutti_type type, tutti_op op);

bool kernel_launch(enum device_kernel kernel, struct kernel_arguments arguments,
		   struct stream stream, struct error *error);

#endif
