/* Gives a forked child a private copy of the memory from tutti_alloc, like any other memory. */
#ifndef NET_HEAP_HEAP_FORK_H
#define NET_HEAP_HEAP_FORK_H

#include "net/heap/extent.h"

/* Blocks fork while a heap's allocations change. The first call registers the heap for fork. */
void heap_fork_lock(struct heap *heap);
void heap_fork_unlock(void);

/* Unregisters a heap that is about to close. */
void heap_fork_forget(struct heap *heap);

#endif
