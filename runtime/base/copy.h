/* Copies of many bytes, to or from memory that another core has touched. */
#ifndef RUNTIME_BASE_COPY_H
#define RUNTIME_BASE_COPY_H

#include <stddef.h>

/* The two ranges do not overlap. */
typedef void copy_fn(void *to, const void *from, size_t bytes);

/* As memcpy. */
copy_fn copy_bulk;

/* Past the cache, where the CPU can. No other core may be told of the bytes before copy_fence. */
copy_fn copy_streaming;
void copy_fence(void);

/* The size of the last-level cache, or 0 if that is not known. */
size_t cache_bytes(void);

#endif
