/* The simulated driver catches the mistakes that it is there to catch. */
#include "tests/gpu/cases.h"

#include <unistd.h>

#define ITSELF "it tests the simulated driver"

CASE(strictness, the_host_faults_on_device_memory, 1, .simulated = ITSELF)
{
	int ends[2];

	CHECK_EQ(pipe(ends), 0);
	CHECK_EQ(write(ends[1], device_alloc(1), 1), -1);
}

static void call_from_host_function(void *result)
{
	*(CUresult *)result = DRIVER(cuInit)(0);
}

CASE(strictness, calls_need_a_context_and_no_host_function, 1, .devices = 2, .simulated = ITSELF)
{
	CUresult result = CUDA_SUCCESS;
	CUstream stream = stream_new();
	CUevent event;

	CU(cuLaunchHostFunc, stream, call_from_host_function, &result);
	CU(cuStreamSynchronize, stream);
	CHECK_EQ(result, CUDA_ERROR_NOT_PERMITTED);
	CHECK_OK(tutti_device_set(1));
	CHECK_EQ(DRIVER(cuStreamQuery)(stream), CUDA_ERROR_INVALID_HANDLE);
	CU(cuCtxSetCurrent, NULL);
	CHECK_EQ(DRIVER(cuEventCreate)(&event, 0), CUDA_ERROR_INVALID_CONTEXT);
}

CASE(strictness, a_query_invalidates_a_global_capture, 1, .simulated = ITSELF)
{
	CUstream captured = stream_new(), other = stream_new();
	CUgraph graph;

	CU(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CHECK_EQ(DRIVER(cuStreamQuery)(other), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	CHECK_EQ(DRIVER(cuStreamEndCapture)(captured, &graph),
		 CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
