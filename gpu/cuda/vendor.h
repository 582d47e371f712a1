/* The functions and constants of NVIDIA's libraries that Tutti uses. If the toolkit's headers are
 * present, each line here is checked against them. If not, these lines are the definitions, so the
 * library is the same either way. */
#ifndef GPU_CUDA_VENDOR_H
#define GPU_CUDA_VENDOR_H

#include <stddef.h>

#ifdef WITH_CUDA_HEADERS
#include <cublas_v2.h>
#include <cuda.h>
#include <curand.h>
#include <nccl.h>
#define CONSTANT(name, value) _Static_assert((name) == (value), #name)
#else
#define CONSTANT(name, value) \
	enum { \
		name = (value) \
	}
typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUstreamCaptureStatus;
typedef unsigned CUstreamCaptureMode;
typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef unsigned curandStatus_t, curandRngType_t, cublasStatus_t;
typedef struct {
	char bytes[16];
} CUuuid;
typedef struct {
	char internal[128];
} ncclUniqueId;
typedef struct {
	char reserved[64];
} CUipcMemHandle;
typedef struct nccl_config ncclConfig_t;
#endif

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct ncclComm *ncclComm_t;
typedef struct curandGenerator_st *curandGenerator_t;
typedef struct cublasContext *cublasHandle_t;

/* ncclConfig_t as NCCL 2.14 had it. Later versions fill in the rest by its size and version. */
struct nccl_config {
	size_t size;
	unsigned magic, version;
	int blocking;
	int cluster_size; /* the next field, where 2.14 had padding */
};

#ifdef WITH_CUDA_HEADERS
_Static_assert(offsetof(ncclConfig_t, blocking) == offsetof(struct nccl_config, blocking),
	       "config");
_Static_assert(sizeof(ncclUniqueId) == 128 && sizeof(CUuuid) == 16 && sizeof(CUipcMemHandle) == 64,
	       "identifiers");
#endif

CONSTANT(CUDA_SUCCESS, 0);
CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, 2);
CONSTANT(CUDA_ERROR_NOT_INITIALIZED, 3);
CONSTANT(CUDA_ERROR_STUB_LIBRARY, 34);
CONSTANT(CUDA_ERROR_NO_DEVICE, 100);
CONSTANT(CUDA_ERROR_NOT_READY, 600);
CONSTANT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906);
CONSTANT(CUDA_ERROR_CAPTURED_EVENT, 907);
CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75);
CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76);
CONSTANT(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115);
CONSTANT(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2);
CONSTANT(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8);
CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9);
CONSTANT(CU_MEMORYTYPE_DEVICE, 2);
CONSTANT(CU_STREAM_NON_BLOCKING, 1);
CONSTANT(CU_STREAM_CAPTURE_STATUS_NONE, 0);
CONSTANT(CU_STREAM_CAPTURE_MODE_RELAXED, 2);
CONSTANT(CU_EVENT_DISABLE_TIMING, 2);
CONSTANT(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1);
#ifndef CU_MEMHOSTALLOC_PORTABLE
#define CU_MEMHOSTALLOC_PORTABLE 1
#endif

CONSTANT(ncclSuccess, 0);
CONSTANT(ncclInProgress, 7);
CONSTANT(ncclSum, 0);
CONSTANT(ncclProd, 1);
CONSTANT(ncclMax, 2);
CONSTANT(ncclMin, 3);
CONSTANT(ncclAvg, 4);
CONSTANT(ncclInt8, 0);
CONSTANT(ncclUint8, 1);
CONSTANT(ncclInt32, 2);
CONSTANT(ncclUint32, 3);
CONSTANT(ncclInt64, 4);
CONSTANT(ncclUint64, 5);
CONSTANT(ncclFloat16, 6);
CONSTANT(ncclFloat32, 7);
CONSTANT(ncclFloat64, 8);
CONSTANT(ncclBfloat16, 9);

#ifndef NCCL_SHRINK_ABORT
#define NCCL_SHRINK_ABORT 1
#endif

CONSTANT(CURAND_RNG_PSEUDO_PHILOX4_32_10, 161);

#undef CONSTANT

/* X(result, the exported symbol, parameters). A symbol keeps its signature for ever, so its suffix
 * pins the version. */

/* clang-format off */
#define CUDA_CALLS(X) \
	X(CUresult, cuDriverGetVersion, int *) \
	X(CUresult, cuGetErrorName, CUresult, const char **) \
	X(CUresult, cuGetErrorString, CUresult, const char **) \
	X(CUresult, cuPointerGetAttributes, unsigned, CUpointer_attribute *, void **, CUdeviceptr) \
	X(CUresult, cuInit, unsigned) \
	X(CUresult, cuDeviceGetCount, int *) \
	X(CUresult, cuDeviceGet, CUdevice *, int) \
	X(CUresult, cuDeviceGetName, char *, int, CUdevice) \
	X(CUresult, cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
	X(CUresult, cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
	X(CUresult, cuCtxPushCurrent_v2, CUcontext) \
	X(CUresult, cuCtxPopCurrent_v2, CUcontext *) \
	X(CUresult, cuCtxGetCurrent, CUcontext *) \
	X(CUresult, cuCtxSetCurrent, CUcontext) \
	X(CUresult, cuCtxGetDevice, CUdevice *) \
	X(CUresult, cuCtxSynchronize, void) \
	X(CUresult, cuCtxGetStreamPriorityRange, int *, int *) \
	X(CUresult, cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *) \
	X(CUresult, cuStreamCreateWithPriority, CUstream *, unsigned, int) \
	X(CUresult, cuStreamDestroy_v2, CUstream) \
	X(CUresult, cuStreamGetCtx, CUstream, CUcontext *) \
	X(CUresult, cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *) \
	X(CUresult, cuStreamWaitEvent, CUstream, CUevent, unsigned) \
	X(CUresult, cuStreamSynchronize, CUstream) \
	X(CUresult, cuEventCreate, CUevent *, unsigned) \
	X(CUresult, cuEventRecord, CUevent, CUstream) \
	X(CUresult, cuEventQuery, CUevent) \
	X(CUresult, cuLaunchHostFunc, CUstream, void (*)(void *), void *) \
	X(CUresult, cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
	X(CUresult, cuMemAlloc_v2, CUdeviceptr *, size_t) \
	X(CUresult, cuMemFree_v2, CUdeviceptr) \
	X(CUresult, cuMemAllocAsync, CUdeviceptr *, size_t, CUstream) \
	X(CUresult, cuMemFreeAsync, CUdeviceptr, CUstream) \
	X(CUresult, cuMemHostAlloc, void **, size_t, unsigned) \
	X(CUresult, cuMemFreeHost, void *) \
	X(CUresult, cuIpcGetMemHandle, CUipcMemHandle *, CUdeviceptr) \
	X(CUresult, cuIpcOpenMemHandle_v2, CUdeviceptr *, CUipcMemHandle, unsigned) \
	X(CUresult, cuIpcCloseMemHandle, CUdeviceptr) \
	X(CUresult, cuModuleLoadData, CUmodule *, const void *) \
	X(CUresult, cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
	X(CUresult, cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
	  unsigned, unsigned, CUstream, void **, void **) \
	X(CUresult, cuDeviceGetUuid_v2, CUuuid *, CUdevice)

#define NCCL_CALLS(X) \
	X(ncclResult_t, ncclGetVersion, int *) \
	X(const char *, ncclGetErrorString, ncclResult_t) \
	X(const char *, ncclGetLastError, ncclComm_t) \
	X(ncclResult_t, ncclGetUniqueId, ncclUniqueId *) \
	X(ncclResult_t, ncclCommInitRankConfig, ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *) \
	X(ncclResult_t, ncclCommGetAsyncError, ncclComm_t, ncclResult_t *) \
	X(ncclResult_t, ncclCommAbort, ncclComm_t) \
	X(ncclResult_t, ncclGroupStart, void) \
	X(ncclResult_t, ncclGroupEnd, void) \
	X(ncclResult_t, ncclAllReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, \
	  ncclComm_t, CUstream) \
	X(ncclResult_t, ncclReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int, \
	  ncclComm_t, CUstream) \
	X(ncclResult_t, ncclReduceScatter, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, \
	  ncclComm_t, CUstream) \
	X(ncclResult_t, ncclBroadcast, const void *, void *, size_t, ncclDataType_t, int, ncclComm_t, \
	  CUstream) \
	X(ncclResult_t, ncclAllGather, const void *, void *, size_t, ncclDataType_t, ncclComm_t, \
	  CUstream) \
	X(ncclResult_t, ncclSend, const void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream) \
	X(ncclResult_t, ncclRecv, void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream)

/* These are NULL in a release before 2.27. */
#define NCCL_NEWER_CALLS(X) \
	X(ncclResult_t, ncclCommShrink, ncclComm_t, int *, int, ncclComm_t *, ncclConfig_t *, int)

#define CURAND_CALLS(X) \
	X(curandStatus_t, curandCreateGenerator, curandGenerator_t *, curandRngType_t) \
	X(curandStatus_t, curandSetStream, curandGenerator_t, CUstream) \
	X(curandStatus_t, curandSetPseudoRandomGeneratorSeed, curandGenerator_t, unsigned long long) \
	X(curandStatus_t, curandSetGeneratorOffset, curandGenerator_t, unsigned long long) \
	X(curandStatus_t, curandGenerate, curandGenerator_t, unsigned *, size_t) \
	X(curandStatus_t, curandGenerateUniform, curandGenerator_t, float *, size_t) \
	X(curandStatus_t, curandGenerateUniformDouble, curandGenerator_t, double *, size_t) \
	X(curandStatus_t, curandGenerateNormal, curandGenerator_t, float *, size_t, float, float) \
	X(curandStatus_t, curandGenerateNormalDouble, curandGenerator_t, double *, size_t, double, \
	  double)

#define CUBLAS_CALLS(X) \
	X(cublasStatus_t, cublasCreate_v2, cublasHandle_t *) \
	X(cublasStatus_t, cublasSetStream_v2, cublasHandle_t, CUstream)
/* clang-format on */

#define CALL_FIELD(result, name, ...) result (*name)(__VA_ARGS__);

#ifdef WITH_CUDA_HEADERS
#define CALL_CHECK(result, name, ...) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
CUDA_CALLS(CALL_CHECK)
NCCL_CALLS(CALL_CHECK)
#if NCCL_VERSION_CODE >= 22700
NCCL_NEWER_CALLS(CALL_CHECK)
#endif
CURAND_CALLS(CALL_CHECK)
CUBLAS_CALLS(CALL_CHECK)
#undef CALL_CHECK
#endif

#endif
