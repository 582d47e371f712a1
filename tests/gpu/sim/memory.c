/* The simulated driver's memory. A device address is mapped without any access, so the host faults
 * on it, and its bytes are kept elsewhere. Copies find their memory only when they run. */
#include "tests/gpu/sim/sim.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALLOCATION_MAX ((size_t)1 << 34)
#define JUNK_BYTES_MAX ((size_t)1 << 22) /* the rest of an allocation starts as zeros */

enum {
	PINNED = -1,
	JUNK = 0xdb
};

struct allocation {
	struct allocation *next;
	char *address, *bytes;
	size_t size;
	int device;
	bool exported, imported; /* its bytes are a shared mapping */
	bool managed;            /* the host and every device can use it */
};

static struct allocation *allocations;

static char *pointer_to(CUdeviceptr address)
{
	return (char *)address; /* NOLINT(performance-no-int-to-ptr): as the API has it */
}

/* A copy of the one that has all these bytes. Its size is 0 if there is none. */
static struct allocation find(const char *memory, size_t bytes)
{
	struct allocation found = {0};

	pthread_mutex_lock(&sim_lock);
	for (struct allocation *at = allocations; at && !found.size; at = at->next) {
		size_t offset = (uintptr_t)memory - (uintptr_t)at->address;

		if (offset < at->size && bytes <= at->size - offset)
			found = *at;
	}
	pthread_mutex_unlock(&sim_lock);
	return found;
}

bool sim_is_on(int device, const void *memory, size_t bytes)
{
	struct allocation found = find(memory, bytes);

	return found.size && (found.device == device || found.managed);
}

char *sim_reach(const void *memory, size_t bytes)
{
	struct allocation found = find(memory, bytes);

	if (!found.size)
		sim_violation("a stream touches %zu bytes at %p, which are not allocated", bytes,
			      memory);
	return found.bytes + ((const char *)memory - found.address);
}

static CUresult allocate(void **out, size_t size, int device, bool managed)
{
	bool mapped = managed || device == PINNED;

	if (!size || size > ALLOCATION_MAX)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;

	char *address = mmap(NULL, size, mapped ? PROT_READ | PROT_WRITE : PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (address == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct allocation *made = sim_alloc(sizeof(*made));
	*made = (struct allocation){NULL, address, mapped ? address : sim_alloc(size),
				    size, device,  .managed = managed};
	memset(made->bytes, JUNK, size < JUNK_BYTES_MAX ? size : JUNK_BYTES_MAX);
	pthread_mutex_lock(&sim_lock);
	made->next = allocations;
	allocations = made;
	pthread_mutex_unlock(&sim_lock);
	*out = address;
	return CUDA_SUCCESS;
}

static CUresult release(const void *address, bool pinned)
{
	struct allocation **link = &allocations;

	pthread_mutex_lock(&sim_lock);
	while (*link && ((*link)->address != address || ((*link)->device == PINNED) != pinned))
		link = &(*link)->next;

	struct allocation *found = *link;
	if (found)
		*link = found->next;
	pthread_mutex_unlock(&sim_lock);
	if (!found)
		return CUDA_ERROR_INVALID_VALUE;
	munmap(found->address, found->size);
	if (found->exported)
		sim_violation("memory is freed that another process may have mapped");
	if (found->imported)
		munmap(found->bytes, found->size);
	else if (found->bytes != found->address)
		free(found->bytes);
	free(found);
	return CUDA_SUCCESS;
}

static CUresult allocate_here(CUdeviceptr *out, size_t size, bool managed)
{
	void *address = NULL;
	CUresult result = allocate(&address, size, sim_context()->device, managed);

	*out = (uintptr_t)address;
	return result;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	BEGIN(NEEDS_NO_CAPTURE);
	return allocate_here(dptr, bytesize, false);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
	BEGIN(NEEDS_NO_CAPTURE);
	return flags == CU_MEM_ATTACH_GLOBAL ? allocate_here(dptr, bytesize, true)
					     : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
	(void)hStream;
	BEGIN(NEEDS_CONTEXT);
	return allocate_here(dptr, bytesize, false);
}

static void run_free(void *address)
{
	if (release(*(char **)address, false) != CUDA_SUCCESS)
		sim_violation("a stream frees memory that is not allocated");
}

/* A graph keeps its memory for every replay. */
CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
	BEGIN(NEEDS_CONTEXT);
	return sim_is_capturing(hStream) ? CUDA_SUCCESS
					 : sim_enqueue(hStream, run_free, &dptr, sizeof(dptr));
}

/* Unlike the real one it does not wait for the device, so it shows a copy that is still to come. */
CUresult cuMemFree(CUdeviceptr dptr)
{
	BEGIN(NEEDS_NO_CAPTURE);
	return release(pointer_to(dptr), false);
}

struct ipc_handle {
	pid_t pid;
	int fd, device;
	size_t size;
};

/* Moves the bytes of the allocation at `address`, which nothing has used yet, into the file. */
static bool share(const char *address, int fd, bool imported)
{
	pthread_mutex_lock(&sim_lock);

	struct allocation *at = allocations;
	while (at->address != address)
		at = at->next;
	free(at->bytes);
	at->bytes = mmap(NULL, at->size, imported ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
			 fd, 0);
	at->imported = imported;
	at->exported = !imported;
	pthread_mutex_unlock(&sim_lock);
	return at->bytes != MAP_FAILED;
}

/* The file stays open for as long as the process lives. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
	BEGIN(NEEDS_CONTEXT);

	struct allocation found = find(pointer_to(dptr), 1);
	if (found.address != pointer_to(dptr) || found.managed || found.device == PINNED)
		return CUDA_ERROR_INVALID_VALUE;

	struct ipc_handle handle = {getpid(), memfd_create("simulated-ipc", MFD_CLOEXEC),
				    found.device, found.size};
	if (ftruncate(handle.fd, (off_t)found.size) || !share(found.address, handle.fd, false))
		return CUDA_ERROR_MAP_FAILED;
	memcpy(pHandle, &handle, sizeof(handle));
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
	struct ipc_handle source;
	char path[64];

	BEGIN(NEEDS_NO_CAPTURE);
	memcpy(&source, &handle, sizeof(source));
	if (source.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (source.device != sim_context()->device &&
	    (getenv("TUTTI_SIM_NO_PEERS") || Flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", source.pid, source.fd);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return CUDA_ERROR_INVALID_HANDLE;

	bool mapped = allocate_here(pdptr, source.size, false) == CUDA_SUCCESS &&
		      share(pointer_to(*pdptr), fd, true);
	close(fd);
	return mapped ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
	BEGIN(NEEDS_CONTEXT);
	return find(pointer_to(dptr), 1).imported ? release(pointer_to(dptr), false)
						  : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
	BEGIN(NEEDS_NO_CAPTURE);
	if (!(Flags & CU_MEMHOSTALLOC_PORTABLE))
		sim_violation("memory is pinned for only one device");
	return allocate(pp, bytesize, PINNED, false);
}

CUresult cuMemFreeHost(void *p)
{
	BEGIN(NEEDS_NO_CAPTURE);
	sim_drain(sim_context());
	return release(p, true);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
				void **data, CUdeviceptr ptr)
{
	BEGIN(NEEDS_INIT);

	struct allocation found = find(pointer_to(ptr), 1);
	for (unsigned i = 0; i < numAttributes; i++) {
		int *answer = data[i];

		if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
			*answer = !found.size              ? 0
				  : found.device == PINNED ? CU_MEMORYTYPE_HOST
							   : CU_MEMORYTYPE_DEVICE;
		else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
			*answer = !found.size              ? CU_DEVICE_INVALID
				  : found.device == PINNED ? 0
							   : found.device;
		else if (attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
			*answer = found.managed;
		else
			return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

struct copy {
	char *to;
	const char *from;
	size_t bytes;
};

static void run_copy(void *arg)
{
	const struct copy *copy = arg;

	memcpy(sim_reach(copy->to, copy->bytes), sim_reach(copy->from, copy->bytes), copy->bytes);
}

static char *reach_any(const char *memory, size_t bytes)
{
	return find(memory, 1).size ? sim_reach(memory, bytes) : (char *)memory;
}

static CUresult copy_when_idle(struct copy copy, CUstream stream)
{
	CUresult result = cuStreamSynchronize(stream);

	if (result == CUDA_SUCCESS)
		memcpy(reach_any(copy.to, copy.bytes), reach_any(copy.from, copy.bytes),
		       copy.bytes);
	return result;
}

/* With pageable memory, it blocks until the stream has reached it. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
	struct copy copy = {pointer_to(dst), pointer_to(src), ByteCount};

	BEGIN(NEEDS_CONTEXT);
	if (!find(copy.to, 1).size || !find(copy.from, 1).size)
		return copy_when_idle(copy, hStream);
	if (!find(copy.to, ByteCount).size || !find(copy.from, ByteCount).size)
		return CUDA_ERROR_INVALID_VALUE;
	return sim_enqueue(hStream, run_copy, &copy, sizeof(copy));
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
	BEGIN(NEEDS_CONTEXT);
	return copy_when_idle((struct copy){pointer_to(dst), pointer_to(src), ByteCount}, NULL);
}
