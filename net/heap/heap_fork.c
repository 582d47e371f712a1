/* The kernel does not copy a shared mapping on write. A private mapping of the same file would keep
 * the child's writes from the parent, but would show the child the parent's later writes, and zeros
 * after tutti_free. So the parent copies the pages that are in use before it forks, and the child
 * moves the copy into place. */
#include "net/heap/heap_fork.h"

#include "runtime/base/units.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list heaps = {&heaps, &heaps};
static bool installed;

/* Skips the holes that lseek reports, since reading a hole would make the kernel allocate it. */
static void copy_data(int fd, const struct extent *extent)
{
	off_t start = (off_t)extent->offset, end = start + (off_t)extent->size;

	for (off_t at = start; at < end;) {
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

static void take_snapshot(int fd, struct extent *extent)
{
	extent->snapshot = mmap(NULL, extent->size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (extent->snapshot != MAP_FAILED)
		copy_data(fd, extent);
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
	pthread_mutex_lock(&lock);
	for_each_shared(take_snapshot);
}

static void in_parent(void)
{
	for_each_shared(drop_snapshot);
	pthread_mutex_unlock(&lock);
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
	pthread_mutex_unlock(&lock);
}

static void install(void)
{
	installed = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

void heap_fork_lock(struct heap *heap)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	pthread_mutex_lock(&lock);
	if (installed && !heap->listed)
		list_append(&heaps, &heap->in_process);
	heap->listed = installed;
}

void heap_fork_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void heap_fork_forget(struct heap *heap)
{
	if (!heap->listed)
		return;
	pthread_mutex_lock(&lock);
	list_remove(&heap->in_process);
	pthread_mutex_unlock(&lock);
}
