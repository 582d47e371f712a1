/* Allocates ranges of the shared file, and finds the allocation that contains an address. */
#include "net/heap/heap.h"

#include "runtime/base/error.h"
#include "runtime/base/file_limit.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define HEAP_PRIVATE UINT64_MAX /* the offset of an allocation that is not in the file */

/* An allocation. A heap keeps its extents in a list, and in a tsearch tree by address. */
struct extent {
	char *base;
	size_t size;
	uint64_t offset;
	char *snapshot; /* a private copy, during a fork */
	unsigned holds; /* see heap_hold */
	bool freed;     /* heap_free has been called, and the last heap_release finishes it */
	struct list in_heap;
};

/* A free range of the file. */
struct gap {
	uint64_t offset, size;
};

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

/* A forked child gets a private copy of the allocations, like any other memory. The kernel does not
 * copy a shared mapping on write. A private mapping of the same file would keep the child's writes
 * from the parent, but would show the child the parent's later writes, and zeros after tutti_free.
 * So the parent copies the pages that are in use before it forks, and the child moves the copy into
 * place. */

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER; /* for `heaps` and their `extents` */
static struct list heaps = {&heaps, &heaps};
static bool has_fork_handlers; /* without them, nothing reads `heaps` */

/* Skips the holes that lseek reports, since reading a hole would make the kernel allocate it. */
static void take_snapshot(int fd, struct extent *extent)
{
	off_t start = (off_t)extent->offset, end = start + (off_t)extent->size;

	extent->snapshot = mmap(NULL, extent->size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	for (off_t at = start; at < end && extent->snapshot != MAP_FAILED;) {
		off_t data = lseek(fd, at, SEEK_DATA);

		if (data >= end || (data < 0 && errno == ENXIO))
			return;
		data = MAX(data, at);

		/* SEEK_HOLE scans beyond the allocation, which costs more than copying a small
		 * one. */
		off_t hole = end - data > (off_t)(64 * KIB) ? lseek(fd, data, SEEK_HOLE) : end;
		at = hole > data ? MIN(hole, end) : end;
		memcpy(extent->snapshot + (data - start), extent->base + (data - start),
		       (size_t)(at - data));
	}
}

static void drop_snapshot(int fd, struct extent *extent)
{
	(void)fd;
	if (extent->snapshot != MAP_FAILED)
		munmap(extent->snapshot, extent->size);
}

/* Without a snapshot, the child maps the file privately, so that it cannot write to the parent. */
static void adopt_snapshot(int fd, struct extent *extent)
{
	if (extent->snapshot == MAP_FAILED ||
	    mremap(extent->snapshot, extent->size, extent->size, MREMAP_MAYMOVE | MREMAP_FIXED,
		   extent->base) == MAP_FAILED)
		if (mmap(extent->base, extent->size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
			 (off_t)extent->offset) == MAP_FAILED)
			munmap(extent->base, extent->size);
	extent->offset = HEAP_PRIVATE;
}

static void for_each_shared(void (*visit)(int fd, struct extent *extent))
{
	int code = errno;

	LIST_EACH(at, &heaps) {
		struct heap *heap = OWNER(at, struct heap, in_process);

		LIST_EACH(link, &heap->extents) {
			struct extent *extent = OWNER(link, struct extent, in_heap);

			if (extent->offset != HEAP_PRIVATE)
				visit(heap->fd, extent);
		}
	}
	errno = code;
}

static void before_fork(void)
{
	pthread_mutex_lock(&fork_lock);
	for_each_shared(take_snapshot);
}

static void in_parent(void)
{
	for_each_shared(drop_snapshot);
	pthread_mutex_unlock(&fork_lock);
}

static void in_child(void)
{
	for_each_shared(adopt_snapshot);
	LIST_EACH(at, &heaps) {
		struct heap *heap = OWNER(at, struct heap, in_process);

		if (heap->fd >= 0)
			close(heap->fd);
		heap->fd = -1;
		heap->gap_count = heap->freed = heap->used = 0;
	}
	pthread_mutex_unlock(&fork_lock);
}

static void install_fork_handlers(void)
{
	has_fork_handlers = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

static void register_for_fork(struct heap *heap)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_fork_handlers);
	list_init(&heap->extents);
	list_init(&heap->in_process);
	pthread_mutex_lock(&fork_lock);
	if (has_fork_handlers)
		list_append(&heaps, &heap->in_process);
	pthread_mutex_unlock(&fork_lock);
}

int heap_alloc(struct heap *heap, size_t bytes, void **memory)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (bytes > SIZE_MAX / 2 || !could_fit(bytes))
		return ENOMEM;
	if (!heap->extents.next)
		register_for_fork(heap);

	struct extent *extent = memory_zalloc(1, sizeof(*extent));
	if (!extent)
		return ENOMEM;
	extent->size = (MAX(bytes, 1) + page - 1) / page * page;
	extent->offset = take_room(heap, extent->size);

	bool shared = extent->offset != HEAP_PRIVATE;
	extent->base = mmap(NULL, extent->size, PROT_READ | PROT_WRITE,
			    shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
			    shared ? heap->fd : -1, shared ? (off_t)extent->offset : 0);
	if (extent->base == MAP_FAILED || !tsearch(extent, &heap->root, compare_address)) {
		if (extent->base != MAP_FAILED)
			munmap(extent->base, extent->size);
		heap->freed += extent->size;
		memory_free(extent);
		return ENOMEM;
	}
	pthread_mutex_lock(&fork_lock);
	list_append(&heap->extents, &extent->in_heap);
	pthread_mutex_unlock(&fork_lock);
	madvise(extent->base, extent->size, MADV_HUGEPAGE);
	index_pages(extent, true);
	heap->count++;
	heap->used += shared ? extent->size : 0;
	*memory = extent->base;
	return 0;
}

static void free_extent(struct heap *heap, struct extent *extent)
{
	pthread_mutex_lock(&fork_lock);
	list_remove(&extent->in_heap);
	pthread_mutex_unlock(&fork_lock);
	tdelete(extent, &heap->root, compare_address);
	heap->count--;
	if (extent->offset != HEAP_PRIVATE) {
		if (fallocate(heap->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      (off_t)extent->offset, (off_t)extent->size) < 0)
			memset(extent->base, 0, extent->size); /* allocations must be zero-filled */
		heap->used -= extent->size;
		heap->freed += extent->size;
	}
	index_pages(extent, false);
	munmap(extent->base, extent->size);
	memory_free(extent);
}

bool heap_free(struct heap *heap, void *memory)
{
	struct extent *extent = find(heap, memory);

	if (!extent || extent->base != memory || extent->freed)
		return false;
	extent->freed = true;
	if (!extent->holds)
		free_extent(heap, extent);
	return true;
}

struct extent *heap_hold(struct heap *heap, struct span span)
{
	struct extent *extent = span.layout ? NULL : find(heap, span.data);

	if (!extent || span.size > extent->size - (size_t)(span.data - extent->base))
		return NULL;
	extent->holds++;
	return extent;
}

void heap_release(struct heap *heap, struct extent *extent)
{
	if (--extent->holds == 0 && extent->freed)
		free_extent(heap, extent);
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
		free_extent(heap, OWNER(heap->extents.next, struct extent, in_heap));
	if (heap->extents.next) {
		pthread_mutex_lock(&fork_lock);
		list_remove(&heap->in_process);
		pthread_mutex_unlock(&fork_lock);
	}
	memory_free(heap->gaps);
	if (heap->fd >= 0)
		close(heap->fd);
	*heap = (struct heap){.fd = -1};
}
