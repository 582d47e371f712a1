/* A span is a range of bytes in one buffer, or in a layout that is treated as one: a list of
 * buffers, or strided memory. Algorithms and transports slice spans without knowing which kind they
 * have. */
#ifndef RUNTIME_BASE_SPAN_H
#define RUNTIME_BASE_SPAN_H

#include "runtime/base/copy.h"
#include "runtime/base/strides.h"
#include "runtime/base/units.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

#define BULK_COPY_BYTES (2 * KIB) /* from about this size on, glibc's memcpy uses `rep movsb` */
#define STREAM_PIECE_BYTES KIB    /* see span_combine_streaming; it saves a tenth at 128 MiB */

struct segment {
	char *base;
	size_t start; /* the total size of the segments before this one */
};

struct layout {
	const struct strides *strides; /* if not NULL, they replace the segments */
	size_t count; /* of segments, none empty; an extra one marks the end with its `start` */
	size_t hint;  /* the segment that was last looked up */
	struct segment segments[];
};

struct span {
	struct layout *layout; /* NULL for one contiguous buffer */
	char *data;            /* an address, or with a layout, an offset into the layout */
	size_t size;
};

/* This drops the const, but the library never writes to the span of an input. */
static inline struct span span_of(const void *data, size_t size)
{
	return (struct span){.data = (char *)data, .size = size};
}

/* Assigns field by field. A compiler copies a whole struct with wide loads, which stall if narrow
 * stores have just written the fields (a failed store-to-load forwarding). */
static inline void span_assign(struct span *to, struct span from)
{
	to->layout = from.layout;
	to->data = from.data;
	to->size = from.size;
}

/* The span's offset in its layout, or its address if it has no layout. */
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

static inline bool span_is_strided(struct span span)
{
	return span.layout && span.layout->strides;
}

struct span layout_run(struct layout *layout, size_t offset, size_t size);

/* The longest prefix of the span that is contiguous in memory. */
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

/* Copies from.size bytes. The two spans must be identical or must not overlap. */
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

/* Combines out.size bytes. No element may straddle two segments, and no span may be strided. */
static inline void span_combine(combine_fn *combine, struct span out, struct span left,
				struct span right)
{
	if (out.layout || left.layout || right.layout)
		span_combine_runs(combine, out, left, right);
	else if (out.size)
		combine(out.data, left.data, right.data, out.size);
}

/* Like span_combine, but writes `out` with non-temporal stores. */
void span_combine_streaming(combine_fn *combine, struct span out, struct span left,
			    struct span right);

/* Sets `to` to `from`, or with `combine`, to operand op from. */
static inline void span_transfer(combine_fn *combine, bool streams, struct span to,
				 struct span operand, struct span from)
{
	if (combine && streams)
		span_combine_streaming(combine, to, operand, from);
	else if (combine)
		span_combine(combine, to, operand, from);
	else if (streams)
		span_stream(to, from);
	else
		span_copy(to, from);
}

#endif
