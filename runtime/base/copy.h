/* Bulk copies to or from memory that another core has used. */
#ifndef RUNTIME_BASE_COPY_H
#define RUNTIME_BASE_COPY_H

#include <stddef.h>

/* The two ranges do not overlap. */
typedef void copy_fn(void *to, const void *from, size_t bytes);

/* Like memcpy, but avoids a slow case of some CPUs. */
copy_fn copy_bulk;

/* Uses non-temporal stores if the CPU has them. Call copy_fence before publishing the bytes. */
copy_fn copy_streaming;
void copy_fence(void);

/* The size of the last-level cache, or 0 if that is not known. */
size_t cache_bytes(void);

#endif
