/* The simulated driver's devices, contexts and errors. */
#include "tests/gpu/sim/sim.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	CALLS_MAX = 128,
	STACK_MAX = 8
};

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t sim_changed = PTHREAD_COND_INITIALIZER;
bool sim_crashed;
int sim_global_captures;
bool sim_captures_invalidated;
_Thread_local bool sim_in_host_function;

static _Atomic pid_t initialiser;
static struct CUctx_st contexts[SIM_DEVICES_MAX];
static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct {
	const char *name;
	int count;
} calls[CALLS_MAX];

static struct trigger {
	const char *prefix;
	int skip, code;
} fault, blockage;

static const char *blocked;

void sim_violation(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("simulated driver: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	abort();
}

void *sim_alloc(size_t bytes)
{
	void *memory = calloc(1, bytes + !bytes);

	if (!memory)
		sim_violation("there is no memory for %zu bytes", bytes);
	return memory;
}

uint32_t sim_random(uint32_t bound)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint32_t)((uint64_t)now.tv_nsec * 0x9e3779b97f4a7c15 >> 32) % bound;
}

static int *counter_of(const char *name, bool add)
{
	size_t i = 0;

	while (calls[i].name && calls[i].name != name && strcmp(calls[i].name, name) != 0)
		i++;
	if (add)
		calls[i].name = name;
	return &calls[i].count;
}

int sim_count(const char *call)
{
	pthread_mutex_lock(&sim_lock);

	int count = *counter_of(call, false);
	pthread_mutex_unlock(&sim_lock);
	return count;
}

void sim_fail(const char *prefix, int skip, int code)
{
	pthread_mutex_lock(&sim_lock);
	fault.prefix = prefix;
	fault.skip = skip;
	fault.code = code;
	pthread_mutex_unlock(&sim_lock);
}

bool sim_spare(void)
{
	pthread_mutex_lock(&sim_lock);

	bool pending = fault.prefix;
	fault.prefix = NULL;
	pthread_mutex_unlock(&sim_lock);
	return pending;
}

void sim_block(const char *prefix, int skip)
{
	pthread_mutex_lock(&sim_lock);
	blockage.prefix = prefix;
	blockage.skip = skip;
	pthread_mutex_unlock(&sim_lock);
}

const char *sim_blocked(void)
{
	pthread_mutex_lock(&sim_lock);

	const char *call = blocked;
	pthread_mutex_unlock(&sim_lock);
	return call;
}

void sim_unblock(void)
{
	pthread_mutex_lock(&sim_lock);
	blockage.prefix = blocked = NULL;
	pthread_cond_broadcast(&sim_changed);
	pthread_mutex_unlock(&sim_lock);
}

unsigned sim_contexts(void)
{
	unsigned devices = 0;

	pthread_mutex_lock(&sim_lock);
	for (int i = 0; i < SIM_DEVICES_MAX; i++)
		devices |= (unsigned)contexts[i].retained << i;
	pthread_mutex_unlock(&sim_lock);
	return devices;
}

void sim_crash(void)
{
	pthread_mutex_lock(&sim_lock);
	sim_crashed = true;
	pthread_cond_broadcast(&sim_changed);
	pthread_mutex_unlock(&sim_lock);
}

CUcontext sim_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

static bool fires(struct trigger *trigger, const char *call)
{
	if (!trigger->prefix || strncmp(call, trigger->prefix, strlen(trigger->prefix)) != 0 ||
	    trigger->skip-- > 0)
		return false;
	trigger->prefix = NULL;
	return true;
}

int sim_begin(const char *call, enum needs needs)
{
	int refusal = CUDA_SUCCESS;

	if (sim_in_host_function)
		return CUDA_ERROR_NOT_PERMITTED;
	if (needs >= NEEDS_INIT && initialiser != getpid())
		return CUDA_ERROR_NOT_INITIALIZED;
	if (needs >= NEEDS_CONTEXT && !sim_context())
		return CUDA_ERROR_INVALID_CONTEXT;
	pthread_mutex_lock(&sim_lock);
	++*counter_of(call, true);
	if (fires(&blockage, call))
		for (blocked = call; blocked;)
			pthread_cond_wait(&sim_changed, &sim_lock);
	if (needs >= NEEDS_CONTEXT && sim_crashed) {
		refusal = CUDA_ERROR_ILLEGAL_ADDRESS;
	} else if (needs == NEEDS_NO_CAPTURE && sim_global_captures &&
		   capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
		refusal = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
		sim_captures_invalidated = true;
	} else if (fires(&fault, call)) {
		refusal = fault.code;
	}
	pthread_mutex_unlock(&sim_lock);
	return refusal;
}

static int device_count(void)
{
	const char *text = getenv("TUTTI_SIM_DEVICES");
	long count = text ? strtol(text, NULL, 10) : 4;

	if (count < 0 || count > SIM_DEVICES_MAX)
		sim_violation("TUTTI_SIM_DEVICES must be from 0 to %d", SIM_DEVICES_MAX);
	return (int)count;
}

static bool exists(CUdevice device)
{
	return device >= 0 && device < device_count();
}

/* A child that was forked after it stays without CUDA. */
CUresult cuInit(unsigned Flags)
{
	pid_t nobody = 0;

	BEGIN(NEEDS_NOTHING);
	if (Flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (!device_count())
		return CUDA_ERROR_NO_DEVICE;
	atomic_compare_exchange_strong(&initialiser, &nobody, getpid());
	return initialiser == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	*driverVersion = CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
	*pStr = error == CUDA_ERROR_OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
		: error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
		: error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
						      : NULL;
	return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
	(void)error;
	*pStr = "an error of the simulated driver";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	BEGIN(NEEDS_INIT);
	*count = device_count();
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	BEGIN(NEEDS_INIT);
	*device = ordinal;
	return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	BEGIN(NEEDS_INIT);
	snprintf(name, (size_t)len, "Simulated GPU");
	return exists(dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
	BEGIN(NEEDS_INIT);
	memset(uuid, 'a' + dev, sizeof(*uuid));
	return exists(dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	BEGIN(NEEDS_INIT);
	*pi = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
		      ? 9
		      : attrib == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
	return exists(dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	BEGIN(NEEDS_INIT);
	if (!exists(dev))
		return CUDA_ERROR_INVALID_DEVICE;
	pthread_mutex_lock(&sim_lock);
	if (!contexts[dev].retained)
		contexts[dev] = (struct CUctx_st){.device = dev, .retained = true};
	pthread_mutex_unlock(&sim_lock);
	*pctx = &contexts[dev];
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	BEGIN(NEEDS_INIT);
	if (!ctx || !ctx->retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth == STACK_MAX)
		sim_violation("contexts are pushed, and not popped");
	stack[depth++] = ctx;
	return CUDA_SUCCESS;
}

/* It cannot be made to fail, since nothing could be done about that. */
CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	if (!depth)
		sim_violation("a context is popped that was not pushed");
	*pctx = stack[--depth];
	return CUDA_SUCCESS;
}

/* Nor can this. */
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = capture_mode;

	capture_mode = *mode;
	*mode = before;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	BEGIN(NEEDS_INIT);
	depth -= depth > 0;
	if (ctx)
		stack[depth++] = ctx;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	BEGIN(NEEDS_INIT);
	*pctx = sim_context();
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	BEGIN(NEEDS_CONTEXT);
	*device = sim_context()->device;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	BEGIN(NEEDS_CONTEXT);
	sim_drain(sim_context());
	return CUDA_SUCCESS;
}
