/* Each process's memory, counted and taken back when it dies, and the files that processes share.
 */
#include "tests/standalone/sim/files.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define MEMFD_BYTES_MAX (1024 * MIB)
#define JUNK_BYTES \
	(2 * KIB) /* of a new block, so that what is read unset is the same in a replay */

__typeof__(malloc) __real_malloc;
__typeof__(free) __real_free;
__typeof__(mmap) __real_mmap;

void *sim_alloc(size_t bytes)
{
	void *memory = __real_malloc(MAX(bytes, 1));

	if (!memory)
		abort();
	return memset(memory, 0, bytes);
}

void sim_free(void *memory)
{
	__real_free(memory);
}

struct block {
	struct list link;
	size_t bytes;
	_Alignas(16) char data[];
};

SIMULATED(void *, malloc, size_t bytes)
{
	struct block *block = __real_malloc(sizeof(*block) + bytes);

	if (!block)
		return NULL;
	list_append(&sim.current->blocks, &block->link);
	sim.current->bytes += block->bytes = bytes;
	return memset(block->data, 0xa5, MIN(bytes, JUNK_BYTES));
}

SIMULATED(void, free, void *memory)
{
	if (!memory)
		return;

	struct block *block = OWNER(memory, struct block, data);
	list_remove(&block->link);
	sim.current->bytes -= block->bytes;
	__real_free(block);
}

SIMULATED(void *, calloc, size_t count, size_t size)
{
	void *memory = __wrap_malloc(count * size);

	return memory ? memset(memory, 0, count * size) : NULL;
}

SIMULATED(void *, realloc, void *old, size_t bytes)
{
	void *memory = __wrap_malloc(bytes);

	if (memory && old) {
		memcpy(memory, old, MIN(bytes, OWNER(old, struct block, data)->bytes));
		__wrap_free(old);
	}
	return memory;
}

__typeof__(tsearch) __real_tsearch;

/* libc allocates a tree's nodes itself, so those of a killed process cannot be reclaimed. */
SIMULATED(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
	void *node = __real_tsearch(key, root, compare);

#ifdef __SANITIZE_ADDRESS__
	__lsan_ignore_object(node);
#endif
	return node;
}

void memory_reclaim(struct process *process)
{
	LIST_EACH(at, &process->blocks)
		__real_free(OWNER(at, struct block, link));
}

/* A rank makes one memfd at most, and every mapping of it is the same memory. That outlives the
 * rank, as it does in the peers that have mapped it, and serves again in the next run. */

static struct contents {
	char *bytes;
	size_t size;
} contents[SIM_RANKS_MAX];

struct memfd {
	struct file file;
	int maker;
};

static unsigned memfd_events(struct file *file)
{
	(void)file;
	return 0;
}

static void memfd_close(struct file *file)
{
	sim_free(file);
}

static const struct file_class memfd_class = {memfd_events, memfd_close};

int memfd_maker(int fd)
{
	return ((struct memfd *)file_at(fd, &memfd_class))->maker;
}

int memfd_install(int maker)
{
	struct memfd *memfd = sim_alloc(sizeof(*memfd));

	memfd->maker = maker;
	return file_install(&memfd->file, &memfd_class);
}

SIMULATED(int, memfd_create, const char *name, unsigned flags)
{
	struct contents *own = &contents[sim.current->rank];

	(void)name, (void)flags;
	if (!own->bytes)
		own->bytes = __real_mmap(NULL, MEMFD_BYTES_MAX, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (own->bytes == MAP_FAILED)
		abort();
	own->size = 0;
	return memfd_install(sim.current->rank);
}

SIMULATED(int, fcntl, int fd, int command, ...)
{
	if (command == F_GETFD && fd <= STDERR_FILENO)
		return 0;
	file_at(fd, NULL);
	return command == F_GET_SEALS ? F_SEAL_SHRINK : 0;
}

SIMULATED(int, ftruncate, int fd, off_t size)
{
	if (size > MEMFD_BYTES_MAX)
		return refuse_with(EFBIG);
	contents[memfd_maker(fd)].size = (size_t)size;
	return 0;
}

SIMULATED(int, fstat, int fd, struct stat *status)
{
	*status = (struct stat){.st_size = (off_t)contents[memfd_maker(fd)].size};
	return 0;
}

SIMULATED(int, fallocate, int fd, int mode, off_t offset, off_t size)
{
	if (mode & FALLOC_FL_PUNCH_HOLE)
		memset(contents[memfd_maker(fd)].bytes + offset, 0, (size_t)size);
	return 0;
}

/* The library maps a part for writing only once, when it is new, so it is cleared here. */
SIMULATED(void *, mmap, void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	const struct contents *file = &contents[memfd_maker(fd)];

	(void)at, (void)flags;
	if ((size_t)offset + size > file->size)
		violation("descriptors are used soundly",
			  "a mapping goes past the end of its file");
	sim.current->mappings++;
	return memset(file->bytes + offset, 0, protection & PROT_WRITE ? size : 0);
}

SIMULATED(void *, mremap, void *at, size_t size, size_t new_size, int flags, ...)
{
	(void)size, (void)new_size, (void)flags;
	return at;
}

SIMULATED(int, munmap, void *at, size_t size)
{
	(void)at, (void)size;
	sim.current->mappings--;
	return 0;
}

SIMULATED(int, madvise, void *at, size_t size, int advice)
{
	(void)at, (void)size, (void)advice;
	return 0;
}
