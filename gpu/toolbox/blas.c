/* Gives each thread its own cuBLAS handles, because a handle has one stream at a time. Destroying a
 * handle waits for the device, so a thread that exits leaves its handles for another thread to
 * reuse. */
#include "gpu/cuda/device.h"
#include "runtime/base/memory.h"

#include <errno.h>

struct handles {
	struct handles *next;
	cublasHandle_t by_device[DEVICES_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handles *abandoned;
static pthread_key_t key;
static bool has_key;

static void abandon(void *arg)
{
	struct handles *handles = arg;

	pthread_mutex_lock(&lock);
	handles->next = abandoned;
	abandoned = handles;
	pthread_mutex_unlock(&lock);
}

static struct handles *own_handles(void)
{
	pthread_mutex_lock(&lock);
	has_key = has_key || pthread_key_create(&key, abandon) == 0;

	struct handles *handles = has_key ? pthread_getspecific(key) : NULL;
	if (has_key && !handles) {
		handles = abandoned ? abandoned : memory_zalloc(1, sizeof(*handles));
		abandoned = handles ? handles->next : NULL;
		if (handles && pthread_setspecific(key, handles)) {
			abandoned = handles;
			handles = NULL;
		}
	}
	pthread_mutex_unlock(&lock);
	return handles;
}

#define CUBLAS(call, ...) library_succeeded(&cublas_library, cublas.call(__VA_ARGS__), #call)

static bool bind_handle(cublasHandle_t *kept, CUstream stream)
{
	cublasHandle_t handle = *kept;

	if (!handle && !CUBLAS(cublasCreate_v2, &handle))
		return false;
	*kept = handle;
	return CUBLAS(cublasSetStream_v2, handle, stream);
}

tutti_status tutti_blas_handle(void **handle)
{
	struct error *error = error_last();
	struct stream stream;

	if (!stream_resolve(&stream, NULL, NULL, error) || !library_load(&cublas_library, error))
		return error->status;
	if (!handle)
		return error_set(error, TUTTI_INVALID, "tutti_blas_handle: handle is NULL");

	struct handles *handles = own_handles();
	if (!handles)
		return error_system(error, ENOMEM, "cannot keep a cuBLAS handle");

	cublasHandle_t *kept = &handles->by_device[stream.device->number];
	if (!device_enter(stream.device, error) ||
	    !device_leave_with(bind_handle(kept, stream.handle)))
		return error->status;
	*handle = *kept;
	return TUTTI_OK;
}
