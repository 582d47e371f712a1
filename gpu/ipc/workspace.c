/* Allocates, caches and maps workspaces. */
#include "gpu/ipc/workspace.h"

#include "runtime/base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#define SMALL_BYTES (2 * MIB)  /* CUDA shares no smaller part of an allocation */
#define LARGE_BYTES (32 * MIB) /* copying it takes about as long as the two barriers around it */
#define LIMIT_BYTES (256 * MIB)

static struct {
	pthread_mutex_t lock;
	struct workspace *free;
	size_t bytes;
	uint64_t process;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct mapping {
	struct mapping *next;
	struct workspace_address address;
	struct device *device;
	CUdeviceptr memory;
};

/* Takes a cached workspace of that size, or of any if `bytes` is 0. The caller holds the lock. */
static struct workspace *take_cached(const struct device *device, size_t bytes)
{
	struct workspace **at = &cache.free, *found;

	while ((found = *at) &&
	       (found->device != device || (bytes && found->address.bytes != bytes)))
		at = &found->next;
	if (found)
		*at = found->next;
	return found;
}

/* Takes a cached workspace, or else counts a new one. At the limit, one of any size will do. */
static struct workspace *take_or_reserve(const struct device *device, size_t bytes, bool *reserved)
{
	pthread_mutex_lock(&cache.lock);

	struct workspace *found = take_cached(device, bytes);
	*reserved = !found && cache.bytes + bytes <= LIMIT_BYTES &&
		    (cache.process || getrandom(&cache.process, sizeof(cache.process), 0) > 0);
	cache.bytes += *reserved ? bytes : 0;
	if (!found && !*reserved)
		found = take_cached(device, 0);
	pthread_mutex_unlock(&cache.lock);
	return found;
}

static bool allocate(struct workspace *workspace, struct error *error)
{
	struct workspace_address *address = &workspace->address;
	CUdeviceptr memory;

	if (!CUDA_ON(workspace->device, error, cuMemAlloc_v2, &memory, address->bytes))
		return false;
	address->memory = memory;
	if (CUDA_ON(workspace->device, error, cuIpcGetMemHandle, &address->handle, memory))
		return true;
	(void)CUDA_ON(workspace->device, NULL, cuMemFree_v2, memory);
	return false;
}

bool workspace_take(struct device *device, size_t bytes, struct workspace **taken,
		    struct error *error)
{
	bool reserved;

	bytes = bytes <= SMALL_BYTES ? SMALL_BYTES : LARGE_BYTES;
	*taken = take_or_reserve(device, bytes, &reserved);
	if (!reserved)
		return true;

	struct workspace *made = memory_alloc(sizeof(*made));
	if (made)
		*made = (struct workspace){
			{.device = device->uuid, .process = cache.process, .bytes = bytes},
			.device = device};
	if (made && allocate(made, error)) {
		*taken = made;
		return true;
	}
	pthread_mutex_lock(&cache.lock);
	cache.bytes -= bytes;
	pthread_mutex_unlock(&cache.lock);

	bool lacks_memory = !made || error->status == TUTTI_NO_MEMORY;
	memory_free(made);
	return lacks_memory;
}

void workspace_return(struct workspace **workspace)
{
	if (!*workspace)
		return;
	pthread_mutex_lock(&cache.lock);
	(*workspace)->next = cache.free;
	cache.free = *workspace;
	pthread_mutex_unlock(&cache.lock);
	*workspace = NULL;
}

static char *pointer_to(CUdeviceptr memory)
{
	return (char *)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr): as the API has it */
}

char *workspace_map(struct mapping **mappings, const struct workspace *own,
		    const struct workspace_address *other, struct error *error)
{
	struct mapping *mapping;

	if (other->process == own->address.process) {
		if (memcmp(&other->device, &own->address.device, sizeof(other->device)) == 0)
			return pointer_to(other->memory);
		error_set(error, TUTTI_UNSUPPORTED, "ranks of one process have different devices");
		return NULL;
	}
	for (mapping = *mappings; mapping; mapping = mapping->next)
		if (mapping->device == own->device && mapping->address.process == other->process &&
		    mapping->address.memory == other->memory)
			return pointer_to(mapping->memory);
	if (!(mapping = memory_alloc(sizeof(*mapping)))) {
		error_system(error, ENOMEM, "cannot map a peer's device memory");
		return NULL;
	}
	*mapping = (struct mapping){*mappings, *other, .device = own->device};
	if (!CUDA_ON(own->device, error, cuIpcOpenMemHandle_v2, &mapping->memory, other->handle,
		     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)) {
		memory_free(mapping);
		return NULL;
	}
	*mappings = mapping;
	return pointer_to(mapping->memory);
}

void workspaces_unmap(struct mapping *mappings)
{
	for (struct mapping *mapping; (mapping = mappings); memory_free(mapping)) {
		mappings = mapping->next;
		(void)CUDA_ON(mapping->device, NULL, cuIpcCloseMemHandle, mapping->memory);
	}
}
