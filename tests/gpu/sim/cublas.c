/* The simulated libcublas: handles, their streams, and one routine to show that they work. */
#include "tests/gpu/sim/sim.h"

#include <cublas_v2.h>

struct cublasContext {
	CUcontext context;
	CUstream stream;
};

struct scaling {
	float *vector, factor;
	size_t count;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
	if (sim_begin(__func__, NEEDS_CONTEXT))
		return CUBLAS_STATUS_NOT_INITIALIZED;
	*handle = sim_alloc(sizeof(**handle));
	(*handle)->context = sim_context();
	return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
	handle->stream = streamId;
	return handle->context == sim_context() ? CUBLAS_STATUS_SUCCESS
						: CUBLAS_STATUS_MAPPING_ERROR;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t *streamId)
{
	*streamId = handle->stream;
	return CUBLAS_STATUS_SUCCESS;
}

static void scale(void *arg)
{
	const struct scaling *scaling = arg;
	float *vector = (void *)sim_reach(scaling->vector, scaling->count * sizeof(float));

	for (size_t i = 0; i < scaling->count; i++)
		vector[i] *= scaling->factor;
}

cublasStatus_t cublasSscal(cublasHandle_t handle, int n, const float *alpha, float *x, int incx)
{
	struct scaling scaling = {x, *alpha, (size_t)n};

	if (incx != 1 || handle->context != sim_context() ||
	    sim_enqueue(handle->stream, scale, &scaling, sizeof(scaling)))
		return CUBLAS_STATUS_EXECUTION_FAILED;
	return CUBLAS_STATUS_SUCCESS;
}
