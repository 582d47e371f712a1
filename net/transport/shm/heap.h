/* A rank's one shared file, and the memory that tutti_alloc hands out of it. The links' part comes
 * first, and each allocation is a mapping of its own behind that. */
#ifndef NET_TRANSPORT_SHM_HEAP_H
#define NET_TRANSPORT_SHM_HEAP_H

#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <stdint.h>

#define HEAP_PRIVATE UINT64_MAX /* the offset of an allocation that is not in the file */

/* An allocation. Those of a heap are in a list, and in a treap by address. */
struct extent {
	char *base;
	size_t size;
	uint64_t offset;
	char *snapshot; /* during a fork */
	struct extent *lower, *higher;
	struct list in_heap;
};

/* A free range of the file. */
struct gap {
	uint64_t offset, size;
};

struct heap {
	int fd;               /* an anonymous file that can only grow, or -1 */
	uint64_t first, size; /* where allocations start, and the size of the file */
	struct extent *root;
	struct list extents; /* all zero until the first allocation */
	size_t count;
	uint64_t end;     /* no allocation in the file lies past it */
	uint64_t used;    /* bytes of the allocations in the file */
	uint64_t freed;   /* bytes given back since `gaps` was made */
	struct gap *gaps; /* the lowest last */
	size_t gap_count;
	struct list in_process; /* see heap_fork.h */
	bool listed;
};

/* These return 0 or an errno. Where the file could not be made or cannot grow, the heap allocates
 * private memory, which peers get by copy. */
int heap_open(struct heap *heap);
int heap_grow(struct heap *heap, uint64_t size);
int heap_alloc(struct heap *heap, size_t bytes, void **memory);

/* False if it is no allocation. */
bool heap_free(struct heap *heap, void *memory);

/* Whether plain memory lies inside one allocation in the file, and where. */
bool heap_locate(const struct heap *heap, struct span span, uint64_t *offset);

/* True only if `memory` is in an allocation of some heap, though not for every such address. It
 * needs no lock. */
bool heap_is_known(const void *memory);

void heap_close(struct heap *heap);

#endif
