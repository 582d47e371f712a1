/* Reading and writing the public structs that begin with their own size, and so can grow between
 * releases. */
#ifndef RUNTIME_BASE_SIZED_H
#define RUNTIME_BASE_SIZED_H

#include "runtime/base/error.h"

/* Copies the caller's struct, which may be NULL or from another release, into `ours`. Fields that
 * it lacks become zero, and fields unknown to this release must be zero. `name` is for errors. */
tutti_status sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
			struct error *error);

/* Copies `ours` into the caller's struct, and keeps that struct's `size` field. */
tutti_status sized_write(void *theirs, const void *ours, size_t our_size, const char *name,
			 struct error *error);

#endif
