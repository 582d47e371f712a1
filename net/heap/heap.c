/* Allocates ranges of the shared file, and finds the allocation that contains an address. */
#include "net/heap/heap.h"

#include "net/heap/heap_fork.h"
#include "runtime/base/error.h"
#include "runtime/base/file_limit.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
	INDEX_PAGE_BYTES = 4096,
	INDEX_SLOTS = 4096,
	INDEX_BYTES = 256 * INDEX_PAGE_BYTES /* how much of the start of an allocation is indexed */
};

/* A direct-mapped cache of allocated pages, for all heaps. A slot holds a page number plus 1. */
static _Atomic uintptr_t page_index[INDEX_SLOTS];

static void index_pages(const struct extent *extent, bool allocated)
{
	for (size_t at = 0; at < MIN(extent->size, INDEX_BYTES); at += INDEX_PAGE_BYTES) {
		uintptr_t page = (uintptr_t)(extent->base + at) / INDEX_PAGE_BYTES;

		page_index[page % INDEX_SLOTS] = allocated ? page + 1 : 0;
	}
}

bool heap_is_known(const void *memory)
{
	uintptr_t page = (uintptr_t)memory / INDEX_PAGE_BYTES;

	return page_index[page % INDEX_SLOTS] == page + 1;
}

int heap_open(struct heap *heap)
{
	*heap = (struct heap){.fd = memfd_create("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING)};

	/* Seal the file, since shrinking it would raise SIGBUS in the peers that have mapped it. */
	if (heap->fd >= 0 && fcntl(heap->fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		return 0;

	int code = errno;
	heap_close(heap);
	return code;
}

int heap_grow(struct heap *heap, uint64_t size)
{
	if (size <= heap->size)
		return 0;
	if (!file_may_grow_to(size))
		return EFBIG;
	if (ftruncate(heap->fd, (off_t)size) < 0)
		return errno;
	heap->size = size;
	return 0;
}

/* Compares an address with an extent's range. `key` points at the address. An extent can be a key
 * too, since `base` is its first member. */
static int compare_address(const void *key, const void *member)
{
	const struct extent *extent = member;
	uintptr_t address = (uintptr_t)(*(char *const *)key), base = (uintptr_t)extent->base;

	return address < base ? -1 : address - base >= extent->size;
}

/* Returns the extent that contains `address`, or NULL. */
static struct extent *find(const struct heap *heap, char *address)
{
	void *node = heap->root ? tfind((void *)&address, &heap->root, compare_address) : NULL;

	return node ? *(struct extent **)node : NULL;
}

static int by_falling_offset(const void *a, const void *b)
{
	uint64_t left = ((const struct gap *)a)->offset;
	uint64_t right = ((const struct gap *)b)->offset;

	return (left < right) - (left > right);
}

/* Recomputes `gaps`: sorts the allocations by offset, and replaces each by the gap before it. */
static void find_gaps(struct heap *heap)
{
	struct gap *gaps = memory_resize(heap->gaps, (heap->count + 1) * sizeof(*gaps));
	uint64_t at = heap->first;
	size_t count = 0;

	if (!gaps)
		return;
	LIST_EACH(link, &heap->extents) {
		const struct extent *extent = OWNER(link, struct extent, in_heap);

		if (extent->offset != HEAP_PRIVATE)
			gaps[count++] = (struct gap){extent->offset, extent->size};
	}
	qsort(gaps, count, sizeof(*gaps), by_falling_offset);
	for (size_t i = count; i-- > 0;) {
		struct gap taken = gaps[i];

		gaps[i] = (struct gap){.offset = at, .size = taken.offset - at};
		at = taken.offset + taken.size;
	}
	heap->gaps = gaps;
	heap->gap_count = count;
	heap->end = at;
	heap->freed = 0;
}

/* Returns a file offset for `size` bytes, or HEAP_PRIVATE if the file cannot grow. Gaps cost only
 * address space in the peers, so they are recomputed only when more has been freed than is in use,
 * and a gap that is too small is skipped until then. */
static uint64_t take_room(struct heap *heap, size_t size)
{
	if (heap->freed > heap->used)
		find_gaps(heap);
	for (; heap->gap_count; heap->gap_count--) {
		struct gap *gap = &heap->gaps[heap->gap_count - 1];

		if (gap->size >= size) {
			gap->size -= size;
			gap->offset += size;
			return gap->offset - size;
		}
	}

	uint64_t offset = MAX(heap->end, heap->first);
	if (heap->fd < 0 || heap_grow(heap, offset + size))
		return HEAP_PRIVATE;
	heap->end = offset + size;
	return offset;
}

/* The kernel grants shared memory of any size, and kills the process when it touches too much. */
static bool could_fit(size_t bytes)
{
	struct sysinfo machine;

	return sysinfo(&machine) < 0 ||
	       bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
}

static bool insert(struct heap *heap, struct extent fresh)
{
	struct extent *extent = memory_alloc(sizeof(*extent));

	if (!extent)
		return false;
	*extent = fresh;
	if (!tsearch(extent, &heap->root, compare_address)) {
		memory_free(extent);
		return false;
	}
	heap->count++;
	heap_fork_lock(heap);
	list_append(&heap->extents, &extent->in_heap);
	heap_fork_unlock();
	return true;
}

int heap_alloc(struct heap *heap, size_t bytes, void **memory)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (bytes > SIZE_MAX / 2 || !could_fit(bytes))
		return ENOMEM;
	if (!heap->extents.next)
		list_init(&heap->extents);

	struct extent fresh = {.size = (MAX(bytes, 1) + page - 1) / page * page};
	fresh.offset = take_room(heap, fresh.size);

	bool shared = fresh.offset != HEAP_PRIVATE;
	fresh.base = mmap(NULL, fresh.size, PROT_READ | PROT_WRITE,
			  shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, shared ? heap->fd : -1,
			  shared ? (off_t)fresh.offset : 0);
	if (fresh.base == MAP_FAILED || !insert(heap, fresh)) {
		if (fresh.base != MAP_FAILED)
			munmap(fresh.base, fresh.size);
		heap->freed += fresh.size;
		return ENOMEM;
	}
	madvise(fresh.base, fresh.size, MADV_HUGEPAGE);
	index_pages(&fresh, true);
	heap->used += shared ? fresh.size : 0;
	*memory = fresh.base;
	return 0;
}

bool heap_free(struct heap *heap, void *memory)
{
	struct extent *extent = find(heap, memory);

	if (!extent || extent->base != memory)
		return false;
	heap_fork_lock(heap);
	list_remove(&extent->in_heap);
	heap_fork_unlock();
	tdelete(extent, &heap->root, compare_address);
	heap->count--;

	struct extent gone = *extent;
	memory_free(extent);
	if (gone.offset != HEAP_PRIVATE) {
		if (fallocate(heap->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      (off_t)gone.offset, (off_t)gone.size) < 0)
			memset(gone.base, 0, gone.size); /* allocations must be zero-filled */
		heap->used -= gone.size;
		heap->freed += gone.size;
	}
	index_pages(&gone, false);
	munmap(gone.base, gone.size);
	return true;
}

NOINLINE bool heap_locate(const struct heap *heap, struct span span, uint64_t *offset)
{
	const struct extent *extent = span.layout ? NULL : find(heap, span.data);

	if (!extent)
		return false;

	size_t from = (uintptr_t)span.data - (uintptr_t)extent->base;
	*offset = extent->offset + from;
	return extent->offset != HEAP_PRIVATE && span.size <= extent->size - from;
}

void heap_close(struct heap *heap)
{
	while (heap->root)
		heap_free(heap, OWNER(heap->extents.next, struct extent, in_heap)->base);
	heap_fork_forget(heap);
	memory_free(heap->gaps);
	if (heap->fd >= 0)
		close(heap->fd);
	*heap = (struct heap){.fd = -1};
}
