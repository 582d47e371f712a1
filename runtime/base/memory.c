/* All allocation goes through memory_resize, so that tests can make any allocation fail. */
#include "runtime/base/memory.h"

#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>

/* A pooled block counts as freed for AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

#define SMALLEST_SHIFT 6 /* the smallest block has 64 bytes */

NOINLINE void *memory_resize(void *memory, size_t bytes)
{
	return realloc(memory, bytes ? bytes : 1);
}

void *memory_alloc(size_t bytes)
{
	return memory_resize(NULL, bytes);
}

void *memory_zalloc(size_t count, size_t size)
{
	size_t bytes;
	void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : memory_alloc(bytes);

	return memory ? memset(memory, 0, bytes) : NULL;
}

char *memory_strdup(const char *text)
{
	size_t bytes = strlen(text) + 1;
	char *copy = memory_alloc(bytes);

	return copy ? memcpy(copy, text, bytes) : NULL;
}

void memory_free(void *memory)
{
	free(memory);
}

static size_t class_size(unsigned order)
{
	return (size_t)1 << (order + SMALLEST_SHIFT);
}

static unsigned class_of(size_t bytes)
{
	return bytes <= class_size(0) ? 0 : 64 - SMALLEST_SHIFT - __builtin_clzl(bytes - 1);
}

void *pool_take(struct pool *pool, size_t bytes)
{
	unsigned order = class_of(bytes);

	if (order >= POOL_CLASSES)
		return memory_alloc(bytes);

	void **block = pool->free[order];
	if (!block)
		return memory_alloc(class_size(order));
	ASAN_UNPOISON_MEMORY_REGION(block, class_size(order));
	pool->free[order] = *block;
	__builtin_prefetch(*block, 1);
	pool->kept -= class_size(order);
	return block;
}

void pool_return(struct pool *pool, void *block, size_t bytes)
{
	unsigned order = class_of(bytes);

	if (!block || order >= POOL_CLASSES || pool->kept > POOL_KEEP_BYTES) {
		memory_free(block);
		return;
	}
	*(void **)block = pool->free[order];
	pool->free[order] = block;
	pool->kept += class_size(order);
	ASAN_POISON_MEMORY_REGION((void **)block + 1, class_size(order) - sizeof(void *));
}

void pool_warm(const struct pool *pool, size_t bytes)
{
	const char *block = pool->free[class_of(bytes)];

	for (size_t at = 0; block && at < bytes; at += 64)
		__builtin_prefetch(block + at, 1);
}

void pool_empty(struct pool *pool)
{
	for (unsigned order = 0; order < POOL_CLASSES; order++)
		while (pool->free[order])
			memory_free(pool_take(pool, class_size(order)));
}
