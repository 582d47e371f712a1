/* Reading and writing the public structs that begin with their own size, and so can grow between
 * releases. */
#ifndef RUNTIME_BASE_SIZED_H
#define RUNTIME_BASE_SIZED_H

#include "runtime/base/error.h"

/* Copies the caller's struct, which may be NULL, older or newer, into `ours`. Fields that it lacks
 * become zero, and fields that this release lacks must be zero. `name` is the argument's. */
tutti_status sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
			struct error *error);

/* The other way: fills in all of the caller's struct but its size. */
tutti_status sized_write(void *theirs, const void *ours, size_t our_size, const char *name,
			 struct error *error);

#endif
