/* A kernel that busy-waits for a number of cycles. The driver compiles its PTX, so building needs
 * no nvcc. */
#include "gpu/cuda/device.h"

static const char source[] = ".version 6.0\n"
			     ".target sm_50\n"
			     ".address_size 64\n"
			     ".visible .entry tutti_spin(.param .u64 cycles)\n"
			     "{\n"
			     "	.reg .u64 %limit, %start, %spent;\n"
			     "	.reg .pred %early;\n"
			     "	ld.param.u64 %limit, [cycles];\n"
			     "	mov.u64 %start, %clock64;\n"
			     "again:\n"
			     "	mov.u64 %spent, %clock64;\n"
			     "	sub.u64 %spent, %spent, %start;\n"
			     "	setp.lt.u64 %early, %spent, %limit;\n"
			     "	@%early bra again;\n"
			     "	ret;\n"
			     "}\n";

/* Call with the device's context current. */
static CUfunction kernel_on(const struct device *device, struct error *error)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static CUfunction kernels[DEVICES_MAX];
	CUmodule module;

	pthread_mutex_lock(&lock);

	CUfunction kernel = kernels[device->number];
	if (!kernel && CUDA(error, cuModuleLoadData, &module, source) &&
	    CUDA(error, cuModuleGetFunction, &kernel, module, "tutti_spin"))
		kernels[device->number] = kernel;
	pthread_mutex_unlock(&lock);
	return kernel;
}

tutti_status tutti_stream_spin(void *handle, uint64_t cycles)
{
	struct error *error = error_last();
	struct stream stream;
	void *arguments[] = {&cycles};

	if (!stream_resolve(&stream, handle, NULL, error) || !device_enter(stream.device, error))
		return error->status;

	CUfunction kernel = kernel_on(stream.device, error);
	return status_of(
		device_leave_with(kernel && CUDA(error, cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0,
						 stream.handle, arguments, NULL)));
}
