/* A rank's one shared file, and the memory that tutti_alloc hands out of it. The links' part comes
 * first, and each allocation is a mapping of its own behind that. */
#ifndef NET_HEAP_HEAP_H
#define NET_HEAP_HEAP_H

#include "net/heap/extent.h"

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
