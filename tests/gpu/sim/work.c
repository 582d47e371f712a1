/* What else a simulated stream runs: host functions, waits for a value, and the one kernel that it
 * knows, which spins at 1 GHz. */
#include "tests/gpu/sim/sim.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KERNEL "tutti_spin"

struct CUmod_st {
	CUcontext context;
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
	if (!strstr(image, ".entry " KERNEL "("))
		return CUDA_ERROR_INVALID_PTX;
	sim_drain(sim_context());
	*module = &modules[sim_context()->device];
	(*module)->context = sim_context();
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	BEGIN(NEEDS_CONTEXT);
	*hfunc = (CUfunction)hmod;
	return strcmp(name, KERNEL) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static void spin(void *arg)
{
	const uint64_t *cycles = arg;
	struct timespec left = {(time_t)(*cycles / 1000000000), (long)(*cycles % 1000000000)};

	nanosleep(&left, NULL);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
			unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
			unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
			void **extra)
{
	BEGIN(NEEDS_CONTEXT);
	if (((CUmodule)f)->context != sim_context())
		return CUDA_ERROR_INVALID_HANDLE;
	if (!gridDimX || !gridDimY || !gridDimZ || !blockDimX || !blockDimY || !blockDimZ ||
	    sharedMemBytes || extra)
		return CUDA_ERROR_INVALID_VALUE;
	return sim_enqueue(hStream, spin, kernelParams[0], sizeof(uint64_t));
}
