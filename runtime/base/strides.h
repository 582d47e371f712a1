/* Strides describe memory that consists of equal runs of bytes at regular distances, such as a
 * column of a matrix or a face of a grid. Offsets count only the bytes of the runs. */
#ifndef RUNTIME_BASE_STRIDES_H
#define RUNTIME_BASE_STRIDES_H

#include "runtime/base/copy.h"

#include <tutti/base.h>

struct strides {
	char *base;
	size_t run;  /* bytes in each run */
	size_t dims; /* 0 if there is only one run */
	struct dimension {
		size_t count;
		size_t step;   /* bytes */
	} dim[TUTTI_DIMS_MAX]; /* the innermost first */
};

/* Adds a dimension outside the present ones, or extends the last one if it continues that. */
void strides_add(struct strides *strides, struct dimension added);

char *strides_address(const struct strides *strides, size_t offset);

/* The lowest address of the memory that is not below `from`, or UINTPTR_MAX if there is none. Each
 * step must pass all that the smaller steps reach. */
uintptr_t strides_next(const struct strides *strides, uintptr_t from);

/* These copy the `bytes` at `offset` to or from contiguous memory. `copy` is used for long runs. */
void strides_pack(copy_fn *copy, const struct strides *from, size_t offset, char *to, size_t bytes);
void strides_unpack(copy_fn *copy, const struct strides *to, size_t offset, const char *from,
		    size_t bytes);

#endif
