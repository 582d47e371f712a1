/* Gives a forked child its own copy of the memory from tutti_alloc, as it has of any other. */
#ifndef NET_HEAP_HEAP_FORK_H
#define NET_HEAP_HEAP_FORK_H

#include "net/heap/extent.h"

/* Hold off fork while a heap's allocations change. From the first call on, fork covers the heap. */
void heap_fork_lock(struct heap *heap);
void heap_fork_unlock(void);

/* The heap is about to close. */
void heap_fork_forget(struct heap *heap);

#endif
