/* Spans: a range of bytes in one buffer, or in a list of buffers that is read as if it were one.
 * Algorithms and links slice spans without knowing which. */
#ifndef RUNTIME_BASE_SPAN_H
#define RUNTIME_BASE_SPAN_H

#include "runtime/base/copy.h"
#include "runtime/base/units.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

#define BULK_COPY_BYTES (2 * KIB) /* from about this size on, glibc's memcpy uses `rep movsb` */
#define STREAM_PIECE_BYTES KIB    /* see span_combine_streaming; it saves a tenth at 128 MiB */

struct segment {
	char *base;
	size_t start; /* its offset in the list as a whole */
};

struct layout {
	size_t count; /* segments, none of them empty; one more follows and marks the end */
	size_t hint;  /* the segment that was last looked up */
	struct segment segments[];
};

struct span {
	struct layout *layout; /* NULL for plain memory */
	char *data;            /* with a layout, no address but an offset into it */
	size_t size;
};

/* Spans of inputs are never written, which the type does not show. */
static inline struct span span_of(const void *data, size_t size)
{
	return (struct span){.data = (char *)data, .size = size};
}

/* Field by field: compilers copy a whole struct with wide loads, which stall on the narrow stores
 * that have just made it. */
static inline void span_assign(struct span *to, struct span from)
{
	to->layout = from.layout;
	to->data = from.data;
	to->size = from.size;
}

/* Where it starts, in its layout or else in memory. */
static inline size_t span_offset(struct span span)
{
	return (size_t)span.data;
}

static inline struct span span_slice(struct span span, size_t from, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the data may be NULL, or an offset */
	return (struct span){span.layout, (char *)(span_offset(span) + from), size};
}

static inline struct span span_after(struct span span, size_t from)
{
	return span_slice(span, from, span.size - from);
}

struct span layout_run(struct layout *layout, size_t offset, size_t size);

/* The longest beginning of the span that is plain memory. */
static inline struct span span_run(struct span span)
{
	return span.layout ? layout_run(span.layout, span_offset(span), span.size) : span;
}

void span_copy_runs(copy_fn *copy, struct span to, struct span from);

static inline void copy_any(void *to, const void *from, size_t bytes)
{
	if (bytes >= BULK_COPY_BYTES)
		copy_bulk(to, from, bytes);
	else
		memcpy(to, from, bytes);
}

/* Copies from.size bytes. The two are the same memory or do not overlap. */
static inline void span_copy_by(copy_fn *copy, struct span to, struct span from)
{
	if (to.layout || from.layout)
		span_copy_runs(copy, to, from);
	else if (from.size && to.data != from.data)
		copy(to.data, from.data, from.size);
}

static inline void span_copy(struct span to, struct span from)
{
	span_copy_by(copy_any, to, from);
}

static inline void span_stream(struct span to, struct span from)
{
	span_copy_by(copy_streaming, to, from);
	copy_fence();
}

/* out = left op right, where `out` may be either operand. */
typedef void combine_fn(void *out, const void *left, const void *right, size_t bytes);

void span_combine_runs(combine_fn *combine, struct span out, struct span left, struct span right);

/* Combines out.size bytes. Segments hold whole elements. */
static inline void span_combine(combine_fn *combine, struct span out, struct span left,
				struct span right)
{
	if (out.layout || left.layout || right.layout)
		span_combine_runs(combine, out, left, right);
	else if (out.size)
		combine(out.data, left.data, right.data, out.size);
}

/* Likewise, with `out` written past the cache. */
void span_combine_streaming(combine_fn *combine, struct span out, struct span left,
			    struct span right);

#endif
