/* Loads NVIDIA's libraries with dlopen, and reports their versions. */
#include "gpu/cuda/libraries.h"

#include "runtime/base/list.h"
#include "runtime/base/standard_files.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <tutti/device.h>

enum {
	DRIVER_OLDEST = 11040, /* the first with cuDeviceGetUuid_v2 */
	NCCL_OLDEST = 21800,   /* the first in which an abort interrupts init and launch */
	FILES_MAX = 4
};

struct cuda_calls cuda;
struct nccl_calls nccl;
struct curand_calls curand;
struct cublas_calls cublas;

struct library {
	const char *title;
	const char *files[FILES_MAX]; /* the newest first */
	void *calls;
	const char *const
		*symbols; /* in the order of `calls`, up to a NULL; "?" marks an optional one */
	int (*check_version)(struct library *); /* optional; it may set `failure` */
	pthread_mutex_t lock;
	_Atomic int version; /* 0 if it is not known */
	bool found; /* if not, each load retries, since the program may load its own copy */
	struct error failure;
};

static int check_driver(struct library *library)
{
	int version = 0;

	if (cuda.cuDriverGetVersion(&version) != CUDA_SUCCESS)
		version = 0;
	if (!version)
		error_set(&library->failure, TUTTI_UNSUPPORTED,
			  "libcuda.so.1 is the toolkit's stub, and no driver; see LD_LIBRARY_PATH");
	else if (version < DRIVER_OLDEST)
		error_set(&library->failure, TUTTI_UNSUPPORTED,
			  "the driver is too old: it has CUDA %d.%d, and Tutti needs 11.4",
			  version / 1000, version % 1000 / 10);
	return version;
}

static int check_nccl(struct library *library)
{
	int version = 0;

	if (nccl.ncclGetVersion(&version) != ncclSuccess)
		error_set(&library->failure, TUTTI_UNSUPPORTED, "NCCL does not tell its version");
	else if (version < NCCL_OLDEST)
		error_set(&library->failure, TUTTI_UNSUPPORTED,
			  "NCCL is too old: its version code is %d, and Tutti needs 2.18", version);
	return version;
}

#define CALL_NAME(result, name, ...) #name,
#define LIBRARY(name, table, LIST, check, ...) \
	{ \
		name, {__VA_ARGS__}, &(table), (const char *const[]){LIST(CALL_NAME) NULL}, check, \
			.lock = PTHREAD_MUTEX_INITIALIZER \
	}

#define OPTIONAL_NAME(result, name, ...) ("?" #name),
#define ALL_NCCL_CALLS(X) NCCL_CALLS(X) NCCL_NEWER_CALLS(OPTIONAL_NAME)

struct library cuda_library =
	LIBRARY("CUDA driver", cuda, CUDA_CALLS, check_driver, "libcuda.so.1");
struct library nccl_library = LIBRARY("NCCL", nccl, ALL_NCCL_CALLS, check_nccl, "libnccl.so.2");
struct library curand_library = LIBRARY("cuRAND", curand, CURAND_CALLS, NULL, "libcurand.so.10");
struct library cublas_library = LIBRARY("cuBLAS", cublas, CUBLAS_CALLS, NULL, "libcublas.so.13",
					"libcublas.so.12", "libcublas.so.11");

/* Prefers a version that the program has already loaded, because the program will pass Tutti's
 * handles to that version. */
static void *open_library(const struct library *library)
{
	static const int modes[] = {RTLD_NOLOAD, 0};
	void *handle = NULL;

	standard_files_reserve();
	for (size_t mode = 0; mode < LENGTH(modes); mode++)
		for (size_t i = 0; !handle && i < FILES_MAX && library->files[i]; i++)
			handle = dlopen(library->files[i], RTLD_LAZY | RTLD_NODELETE | modes[mode]);
	return handle;
}

/* The version function is looked up first, so a library that lacks later ones can still report its
 * version. */
static void try_loading(struct library *library)
{
	void *handle = open_library(library);

	if (!handle) {
		error_set(&library->failure, TUTTI_UNSUPPORTED, "there is no %s: %s",
			  library->title, dlerror());
		return;
	}
	library->found = true;
	library->failure.status = TUTTI_OK;
	for (size_t i = 0; library->symbols[i]; i++) {
		bool optional = library->symbols[i][0] == '?';
		void *call = dlsym(handle, library->symbols[i] + optional);

		memcpy((char *)library->calls + i * sizeof(call), &call, sizeof(call));
		if (optional)
			continue;
		if (!call && library->failure.status == TUTTI_OK)
			error_set(&library->failure, TUTTI_UNSUPPORTED,
				  "this %s is too old: it lacks %s", library->title,
				  library->symbols[i]);
		if (!call)
			return;
		if (i == 0 && library->check_version)
			library->version = library->check_version(library);
	}
}

bool library_load(struct library *library, struct error *error)
{
	pthread_mutex_lock(&library->lock);
	if (!library->found)
		try_loading(library);

	bool loaded = library->failure.status == TUTTI_OK;
	if (!loaded)
		*error = library->failure;
	pthread_mutex_unlock(&library->lock);
	return loaded;
}

int library_version(const struct library *library)
{
	return library->version;
}

bool cuda_succeeded(CUresult result, const char *call, struct error *error)
{
	const char *name = NULL, *meaning = NULL;

	if (result == CUDA_SUCCESS || !error)
		return result == CUDA_SUCCESS;
	cuda.cuGetErrorName(result, &name);
	cuda.cuGetErrorString(result, &meaning);
	error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? TUTTI_NO_MEMORY : TUTTI_SYSTEM,
		  "%.*s failed with CUDA error %u", (int)strcspn(call, "_"), call, result);
	if (name && meaning)
		error_append(error, ", %s: %s", name, meaning);
	return false;
}

bool library_succeeded(const struct library *library, unsigned status, const char *call)
{
	if (status)
		error_set(error_last(), TUTTI_SYSTEM, "%.*s failed with %s error %u",
			  (int)strcspn(call, "_"), call, library->title, status);
	return !status;
}

int tutti_driver_version(void)
{
	library_load(&cuda_library, error_last());
	return cuda_library.version;
}

bool tutti_driver_sufficient(void)
{
	return library_load(&cuda_library, error_last());
}

int tutti_nccl_version(void)
{
	library_load(&nccl_library, error_last());
	return nccl_library.version;
}
