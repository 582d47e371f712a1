/* Loads NVIDIA's libraries at run time, once for the process, and never unloads them. Loading takes
 * no runtime lock, and may wait for the dynamic linker. */
#ifndef GPU_CUDA_LIBRARIES_H
#define GPU_CUDA_LIBRARIES_H

#include "gpu/cuda/vendor.h"
#include "runtime/base/error.h"

/* Each table of functions is filled in when its library is loaded. */
extern struct cuda_calls {
	CUDA_CALLS(CALL_FIELD)
} cuda;
extern struct nccl_calls {
	NCCL_CALLS(CALL_FIELD)
	NCCL_NEWER_CALLS(CALL_FIELD)
} nccl;
extern struct curand_calls {
	CURAND_CALLS(CALL_FIELD)
} curand;
extern struct cublas_calls {
	CUBLAS_CALLS(CALL_FIELD)
} cublas;

extern struct library cuda_library, nccl_library, curand_library, cublas_library;

/* Returns false, with TUTTI_UNSUPPORTED and the reason in `error`, if the library is missing or too
 * old. It does not initialise CUDA. */
bool library_load(struct library *library, struct error *error);

/* Returns 0 if the library has not been loaded, or has no version. */
int library_version(const struct library *library);

/* Returns true for CUDA_SUCCESS. Otherwise `error`, unless NULL, says which call failed and why. */
bool cuda_succeeded(CUresult result, const char *call, struct error *error);

/* The same for cuBLAS and cuRAND, whose failures become the thread's last error. */
bool library_succeeded(const struct library *library, unsigned status, const char *call);

#define CUDA(error, call, ...) cuda_succeeded(cuda.call(__VA_ARGS__), #call, error)

#endif
