/* A rank's shared-memory file, from which tutti_alloc allocates. The file starts with the segment
 * of the shared-memory links. Each allocation is a separate mapping of a range after that. */
#ifndef NET_HEAP_HEAP_H
#define NET_HEAP_HEAP_H

#include "runtime/base/list.h"
#include "runtime/base/span.h"

struct heap {
	int fd;               /* a memfd that can only grow, or -1 */
	uint64_t first, size; /* where allocations start, and the size of the file */
	void *root;           /* of the tree; NULL when there is no allocation */
	struct list extents;  /* initialized by the first allocation */
	size_t count;
	uint64_t end;     /* the offset at which the last allocation ends */
	uint64_t used;    /* bytes of the allocations in the file */
	uint64_t freed;   /* bytes freed since `gaps` was computed */
	struct gap *gaps; /* sorted by falling offset */
	size_t gap_count;
	struct list in_process; /* in the list of all heaps, from the first allocation on */
};

/* These return 0 or an errno. If the file could not be created or cannot grow, heap_alloc uses
 * private memory, which is copied when it is sent. */
int heap_open(struct heap *heap);
int heap_grow(struct heap *heap, uint64_t size);
int heap_alloc(struct heap *heap, size_t bytes, void **memory);

/* Returns false if `memory` is not the start of an allocation. */
bool heap_free(struct heap *heap, void *memory);

/* Keeps the allocation that contains a contiguous span mapped until heap_release, even if it is
 * freed. Returns NULL if there is none. */
struct extent *heap_hold(struct heap *heap, struct span span);
void heap_release(struct heap *heap, struct extent *extent);

/* Whether a contiguous span lies inside one allocation in the file, and at which offset. */
bool heap_locate(const struct heap *heap, struct span span, uint64_t *offset);

/* A quick test, without a lock, of whether `memory` is in an allocation of any heap. It may give
 * false negatives, but no false positives. */
bool heap_is_known(const void *memory);

void heap_close(struct heap *heap);

#endif
