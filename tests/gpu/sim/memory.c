/* The simulated driver's memory. A device address is mapped without any access, so the host faults
 * on it, and its bytes are kept elsewhere. Copies find their memory only when they run. */
#include "tests/gpu/sim/sim.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ALLOCATION_MAX ((size_t)1 << 34)

enum {
	PINNED = -1,
	JUNK = 0xdb
};

struct allocation {
	struct allocation *next;
	char *address, *bytes;
	size_t size;
	int device;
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

int sim_device_of(const void *memory, size_t bytes)
{
	struct allocation found = find(memory, bytes);

	return found.size ? found.device : -1;
}

char *sim_reach(const void *memory, size_t bytes)
{
	struct allocation found = find(memory, bytes);

	if (!found.size)
		sim_violation("a stream touches %zu bytes at %p, which are not allocated", bytes,
			      memory);
	return found.bytes + ((const char *)memory - found.address);
}

static CUresult allocate(void **out, size_t size, int device)
{
	if (!size || size > ALLOCATION_MAX)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;

	char *address = mmap(NULL, size, device == PINNED ? PROT_READ | PROT_WRITE : PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (address == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct allocation *made = sim_alloc(sizeof(*made));
	*made = (struct allocation){NULL, address, device == PINNED ? address : sim_alloc(size),
				    size, device};
	memset(made->bytes, JUNK, size);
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
	if (!pinned)
		free(found->bytes);
	free(found);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	void *address = NULL;

	BEGIN(NEEDS_NO_CAPTURE);

	CUresult result = allocate(&address, bytesize, sim_context()->device);
	*dptr = (uintptr_t)address;
	return result;
}

/* Unlike the real one it does not wait for the device, so it shows a copy that is still to come. */
CUresult cuMemFree(CUdeviceptr dptr)
{
	BEGIN(NEEDS_NO_CAPTURE);
	return release(pointer_to(dptr), false);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
	BEGIN(NEEDS_NO_CAPTURE);
	if (!(Flags & CU_MEMHOSTALLOC_PORTABLE))
		sim_violation("memory is pinned for only one device");
	return allocate(pp, bytesize, PINNED);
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
			*answer = 0;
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

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
	struct copy copy = {pointer_to(dst), pointer_to(src), ByteCount};

	BEGIN(NEEDS_CONTEXT);
	if (!find(copy.to, 1).size || !find(copy.from, 1).size)
		sim_violation("an asynchronous copy of pageable memory would block");
	if (!find(copy.to, ByteCount).size || !find(copy.from, ByteCount).size)
		return CUDA_ERROR_INVALID_VALUE;
	return sim_enqueue(hStream, run_copy, &copy, sizeof(copy));
}

static char *reach_any(char *memory, size_t bytes)
{
	return find(memory, 1).size ? sim_reach(memory, bytes) : memory;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
	BEGIN(NEEDS_CONTEXT);

	CUresult result = cuStreamSynchronize(NULL);
	if (result == CUDA_SUCCESS)
		memcpy(reach_any(pointer_to(dst), ByteCount), reach_any(pointer_to(src), ByteCount),
		       ByteCount);
	return result;
}
