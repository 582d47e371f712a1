/* A rank's one shared file, and the memory that tutti_alloc hands out of it. The links' part comes
 * first, and each allocation is a mapping of its own behind that. */
#ifndef NET_HEAP_H
#define NET_HEAP_H

#include "runtime/span.h"

#include <stdint.h>

struct heap {
	int fd;                 /* an anonymous file that can only grow, or -1 */
	uint64_t first, size;   /* where allocations start, and the size of the file */
	struct extent *extents; /* the allocations, in order of address */
	size_t count;
};

/* These return 0 or an errno. A heap whose file could not be made still allocates. */
int heap_open(struct heap *heap);
int heap_grow(struct heap *heap, uint64_t size);
int heap_alloc(struct heap *heap, size_t bytes, void **memory);

/* False if it is no allocation. */
bool heap_free(struct heap *heap, void *memory);

/* Whether plain memory lies inside one allocation in the file, and where. */
bool heap_locate(const struct heap *heap, struct span span, uint64_t *offset);

void heap_close(struct heap *heap);

#endif
