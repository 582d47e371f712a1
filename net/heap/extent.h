/* The records of a heap and of its allocations, which heap.c and heap_fork.c share. */
#ifndef NET_HEAP_EXTENT_H
#define NET_HEAP_EXTENT_H

#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <stdint.h>

#define HEAP_PRIVATE UINT64_MAX /* the offset of an allocation that is not in the file */

/* An allocation. A heap keeps its extents in a list, and in a tsearch tree by address. */
struct extent {
	char *base;
	size_t size;
	uint64_t offset;
	char *snapshot; /* a private copy, during a fork */
	struct list in_heap;
};

/* A free range of the file. */
struct gap {
	uint64_t offset, size;
};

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
	struct list in_process; /* in the list of heaps that heap_fork.c keeps */
	bool listed;
};

#endif
