/* NVIDIA's libraries, each loaded once for the process and never unloaded. A load takes no lock of
 * a runtime's, and may wait for the dynamic linker. */
#ifndef GPU_CUDA_LIBRARIES_H
#define GPU_CUDA_LIBRARIES_H

#include "gpu/cuda/vendor.h"
#include "runtime/base/error.h"

/* Each is filled in once its load has succeeded. */
extern struct cuda_calls {
	CUDA_CALLS(CALL_FIELD)
} cuda;
extern struct nccl_calls {
	NCCL_CALLS(CALL_FIELD)
} nccl;
extern struct curand_calls {
	CURAND_CALLS(CALL_FIELD)
} curand;
extern struct cublas_calls {
	CUBLAS_CALLS(CALL_FIELD)
} cublas;

/* TUTTI_OK, or TUTTI_UNSUPPORTED with the reason. The first two refuse versions that are too old.
 * None of them initialises CUDA. */
tutti_status cuda_load(struct error *error);
tutti_status nccl_load(struct error *error);
tutti_status curand_load(struct error *error);
tutti_status cublas_load(struct error *error);

/* True on success. Otherwise it says which call failed, and how. */
bool cuda_succeeded(CUresult result, const char *call, struct error *error);

#define CUDA(error, call, ...) cuda_succeeded(cuda.call(__VA_ARGS__), #call, error)

#endif
