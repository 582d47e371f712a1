/* The library's allocator, and pools of free blocks that avoid malloc in the steady state. */
#ifndef RUNTIME_BASE_MEMORY_H
#define RUNTIME_BASE_MEMORY_H

#include "runtime/base/units.h"

#include <stddef.h>

#define POOL_CLASSES 18 /* the sizes of blocks are the powers of two from 64 B to 8 MiB */
#define POOL_KEEP_BYTES (32 * MIB) /* free memory that a pool keeps, for 10,000 operations */

/* These return NULL only when memory has run out, even for a size of 0. */
void *memory_alloc(size_t bytes);
void *memory_zalloc(size_t count, size_t size);
void *memory_resize(void *memory, size_t bytes);
char *memory_strdup(const char *text);
void memory_free(void *memory);

/* Lists of free blocks, one for each size. It has no lock. All zero is an empty pool. */
struct pool {
	void *free[POOL_CLASSES];
	size_t kept; /* bytes in those lists */
};

/* pool_return needs the size that was passed to pool_take. It ignores a NULL block. */
void *pool_take(struct pool *pool, size_t bytes);
void pool_return(struct pool *pool, void *block, size_t bytes);
/* Prefetches the block that the next pool_take of this size will return. */
void pool_warm(const struct pool *pool, size_t bytes);
void pool_empty(struct pool *pool);

#endif
