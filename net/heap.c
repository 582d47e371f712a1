/* Allocation in the shared file. */
#include "net/heap.h"

#include "runtime/error.h"

#include "runtime/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

struct extent {
	char *base;
	size_t size;
	uint64_t offset;
};

int heap_open(struct heap *heap)
{
	*heap = (struct heap){.fd = memfd_create("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING)};

	/* A file that shrank would fault the peers that have mapped it. */
	if (heap->fd >= 0 && fcntl(heap->fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		return 0;

	int code = errno;
	heap_close(heap);
	return code;
}

int heap_grow(struct heap *heap, uint64_t size)
{
	struct rlimit limit;

	if (size <= heap->size)
		return 0;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
		return EFBIG; /* the kernel would say it with a signal */
	if (ftruncate(heap->fd, (off_t)size) < 0)
		return errno;
	heap->size = size;
	return 0;
}

/* The index of the first extent that starts after `address`. */
static size_t after(const struct heap *heap, const void *address)
{
	size_t low = 0, high = heap->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t)heap->extents[middle].base <= (uintptr_t)address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int by_offset(const void *a, const void *b)
{
	uint64_t left = ((const struct extent *)a)->offset;
	uint64_t right = ((const struct extent *)b)->offset;

	return (left > right) - (left < right);
}

/* Gaps cost no memory, only addresses in the peers, so they are searched only once they are most
 * of the file. */
static uint64_t find_room(const struct heap *heap, size_t size)
{
	uint64_t used = size, end = heap->first, at = heap->first;

	for (size_t i = 0; i < heap->count; i++) {
		used += heap->extents[i].size;
		end = MAX(end, heap->extents[i].offset + heap->extents[i].size);
	}

	size_t bytes = heap->count * sizeof(struct extent);
	struct extent *sorted = end - heap->first > 2 * used ? memory_alloc(bytes) : NULL;
	if (!sorted)
		return end;
	qsort(memcpy(sorted, heap->extents, bytes), heap->count, sizeof(*sorted), by_offset);
	for (size_t i = 0; i < heap->count && sorted[i].offset - at < size; i++)
		at = sorted[i].offset + sorted[i].size;
	memory_free(sorted);
	return at;
}

/* The kernel promises shared memory of any size, and kills the process that then uses it. */
static bool could_fit(size_t bytes)
{
	struct sysinfo machine;

	return sysinfo(&machine) < 0 ||
	       bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
}

int heap_alloc(struct heap *heap, size_t bytes, void **memory)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	struct extent *extents = memory_resize(heap->extents, (heap->count + 1) * sizeof(*extents));

	heap->extents = extents ? extents : heap->extents;
	if (!extents || bytes > SIZE_MAX / 2 || !could_fit(bytes))
		return ENOMEM;

	struct extent fresh = {.size = (MAX(bytes, 1) + page - 1) / page * page};
	if (heap->fd >= 0) {
		fresh.offset = find_room(heap, fresh.size);

		int code = heap_grow(heap, fresh.offset + fresh.size);
		if (code)
			return code;
	}
	fresh.base = mmap(NULL, fresh.size, PROT_READ | PROT_WRITE,
			  heap->fd < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED, heap->fd,
			  (off_t)fresh.offset);
	if (fresh.base == MAP_FAILED)
		return errno;
	madvise(fresh.base, fresh.size, MADV_HUGEPAGE);

	size_t index = after(heap, fresh.base);
	memmove(extents + index + 1, extents + index, (heap->count++ - index) * sizeof(*extents));
	extents[index] = fresh;
	*memory = fresh.base;
	return 0;
}

bool heap_free(struct heap *heap, void *memory)
{
	size_t index = after(heap, memory);

	if (index == 0 || heap->extents[index - 1].base != memory)
		return false;

	struct extent *extent = &heap->extents[index - 1];
	if (heap->fd >= 0 && fallocate(heap->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				       (off_t)extent->offset, (off_t)extent->size) < 0)
		memset(extent->base, 0, extent->size); /* the next allocation here promises zeros */
	munmap(extent->base, extent->size);
	memmove(extent, extent + 1, (heap->count-- - index) * sizeof(*extent));
	return true;
}

NOINLINE bool heap_locate(const struct heap *heap, struct span span, uint64_t *offset)
{
	size_t index = span.layout || heap->fd < 0 ? 0 : after(heap, span.data);

	if (index == 0)
		return false;

	const struct extent *extent = &heap->extents[index - 1];
	size_t from = (uintptr_t)span.data - (uintptr_t)extent->base;
	*offset = extent->offset + from;
	return from <= extent->size && span.size <= extent->size - from;
}

void heap_close(struct heap *heap)
{
	while (heap->count)
		heap_free(heap, heap->extents[heap->count - 1].base);
	memory_free(heap->extents);
	if (heap->fd >= 0)
		close(heap->fd);
	*heap = (struct heap){.fd = -1};
}
