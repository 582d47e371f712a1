/* Loads the module of Tutti's kernels once for each device, and chooses the grids. */
#include "gpu/kernels/kernels.h"

#include "runtime/base/span.h"

#define BLOCK_THREADS 256
#define GRID_BLOCKS_MAX 2048 /* fills the largest devices about twice */

static const char ptx[] =
#include "gpu/kernels/ptx.inc"
	;

struct element element_of(tutti_type type, tutti_op op)
{
	static const uint64_t infinities[TUTTI_BOOL + 1] = {[TUTTI_F16] = 0x7c00,
							    [TUTTI_BF16] = 0x7f80,
							    [TUTTI_F32] = 0x7f800000,
							    [TUTTI_F64] = 0x7ff0000000000000};

	if (type == TUTTI_BOOL && op != TUTTI_BXOR)
		op = op == TUTTI_SUM || op == TUTTI_MAX || op == TUTTI_BOR ? TUTTI_BOR : TUTTI_BAND;
	return (struct element){infinities[type], type, op, (uint32_t)tutti_type_size(type),
				type == TUTTI_I8 || type == TUTTI_I16 || type == TUTTI_I32 ||
					type == TUTTI_I64};
}

/* Call with the device's context current. */
static CUfunction find(enum device_kernel kernel, const struct device *device, struct error *error)
{
	static const char *const names[DEVICE_KERNELS] = {"tutti_reduce", "tutti_encode",
							  "tutti_decode", "tutti_spin"};
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct {
		CUmodule module;
		_Atomic CUfunction functions[DEVICE_KERNELS];
	} all[DEVICES_MAX];
	__typeof__(*all) *loaded = &all[device->number];
	CUfunction function = loaded->functions[kernel];

	if (function)
		return function;
	pthread_mutex_lock(&lock);
	if (loaded->module || CUDA(error, cuModuleLoadData, &loaded->module, ptx))
		for (int i = 0; i < DEVICE_KERNELS; i++) /* so that no later launch has to load */
			if (CUDA(error, cuModuleGetFunction, &function, loaded->module, names[i]))
				loaded->functions[i] = function;
	pthread_mutex_unlock(&lock);
	return loaded->functions[kernel];
}

bool kernel_launch(enum device_kernel kernel, struct kernel_arguments arguments,
		   struct stream stream, struct error *error)
{
	unsigned threads = kernel == KERNEL_SPIN ? 1 : BLOCK_THREADS;
	unsigned blocks = kernel == KERNEL_SPIN
				  ? 1
				  : (unsigned)MIN(arguments.count / threads + 1, GRID_BLOCKS_MAX);

	if (!device_enter(stream.device, error))
		return false;

	CUfunction function = find(kernel, stream.device, error);
	return device_leave_with(function &&
				 CUDA(error, cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1,
				      0, stream.handle, (void *[]){&arguments}, NULL));
}
