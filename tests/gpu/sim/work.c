/* What else a simulated stream runs: host functions, waits for a value, and Tutti's kernels. It
 * does not run their PTX, but the C that the PTX is compiled from. The spin counts at 1 GHz. */
#include "tests/gpu/sim/sim.h"

#include "gpu/kernels/elements.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const struct kernel {
	const char *name;
	void (*each)(const struct kernel_arguments *, uint64_t); /* NULL for the spin */
	bool reads_keys, writes_keys;
} kernels[] = {{"tutti_reduce", reduce_element, false, false},
	       {"tutti_encode", encode_element, false, true},
	       {"tutti_decode", decode_element, true, false},
	       {"tutti_spin", NULL, false, false}};

enum {
	KERNELS = sizeof(kernels) / sizeof(kernels[0])
};

struct CUmod_st {
	const char *image;
	struct CUfunc_st {
		CUcontext context;
		const struct kernel *kernel;
	} functions[KERNELS];
};

static struct CUmod_st modules[SIM_DEVICES_MAX];

struct host_function {
	CUhostFn function;
	void *arg;
};

static void call_host(void *arg)
{
	const struct host_function *call = arg;

	sim_in_host_function = true;
	call->function(call->arg);
	sim_in_host_function = false;
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
	BEGIN(NEEDS_CONTEXT);
	return sim_enqueue(hStream, call_host, &(struct host_function){fn, userData},
			   sizeof(struct host_function));
}

struct condition {
	const atomic_uint *word;
	unsigned least;
};

static void await_value(void *arg)
{
	const struct condition *condition = arg;

	while (*condition->word < condition->least && sim_pause())
		continue;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
	BEGIN(NEEDS_CONTEXT);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): as the API has it */
	struct condition condition = {(void *)sim_reach((void *)addr, sizeof(value)), value};
	return flags == CU_STREAM_WAIT_VALUE_GEQ
		       ? sim_enqueue(stream, await_value, &condition, sizeof(condition))
		       : CUDA_ERROR_NOT_SUPPORTED;
}

/* Loading code waits for the device, as it may on a real one. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	const char *path = getenv("TUTTI_SIM_PTX");

	BEGIN(NEEDS_CONTEXT);

	FILE *file = path ? fopen(path, "w") : NULL;
	if (file) {
		fputs(image, file);
		fclose(file);
	}
	sim_drain(sim_context());
	*module = &modules[sim_context()->device];
	(*module)->image = image;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	char entry[64];

	BEGIN(NEEDS_CONTEXT);
	snprintf(entry, sizeof(entry), ".entry %s(", name);
	for (size_t i = 0; i < KERNELS && strstr(hmod->image, entry); i++)
		if (strcmp(name, kernels[i].name) == 0) {
			*hfunc = &hmod->functions[i];
			**hfunc = (struct CUfunc_st){sim_context(), &kernels[i]};
			return CUDA_SUCCESS;
		}
	return CUDA_ERROR_NOT_FOUND;
}

struct launch {
	const struct kernel *kernel;
	struct kernel_arguments arguments;
};

static void *reach_elements(const void *memory, const struct kernel_arguments *call, bool keys)
{
	size_t width = keys ? KEY_WIDTH(call->element.width) : call->element.width;

	if ((uintptr_t)memory % width)
		sim_violation("a kernel uses a misaligned address");
	return sim_reach(memory, call->count * width);
}

static void run_kernel(void *arg)
{
	const struct kernel *kernel = ((struct launch *)arg)->kernel;
	struct kernel_arguments call = ((struct launch *)arg)->arguments;

	if (!kernel->each) {
		nanosleep(&(struct timespec){(time_t)(call.count / 1000000000),
					     (long)(call.count % 1000000000)},
			  NULL);
		return;
	}
	call.out = reach_elements(call.out, &call, kernel->writes_keys);
	for (uint32_t i = 0; i < call.inputs; i++)
		call.in[i] = reach_elements(call.in[i], &call, kernel->reads_keys);
	for (uint64_t i = 0; i < call.count; i++)
		kernel->each(&call, i);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
			unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
			unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
			void **extra)
{
	BEGIN(NEEDS_CONTEXT);
	if (f->context != sim_context())
		return CUDA_ERROR_INVALID_HANDLE;
	if (!gridDimX || !gridDimY || !gridDimZ || !blockDimX || !blockDimY || !blockDimZ ||
	    sharedMemBytes || extra)
		return CUDA_ERROR_INVALID_VALUE;

	struct launch launch = {f->kernel, *(struct kernel_arguments *)kernelParams[0]};
	return sim_enqueue(hStream, run_kernel, &launch, sizeof(launch));
}
