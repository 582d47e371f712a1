/* Copies and combines spans that are not contiguous. */
#include "runtime/base/span.h"

#include "runtime/base/error.h"

#include <stdlib.h>

static int compare_offset(const void *key, const void *member)
{
	const struct segment *segment = member;
	size_t offset = *(const size_t *)key;

	return offset < segment->start ? -1 : offset >= segment[1].start;
}

/* Most lookups are for the segment after the last one found, or for the same one again. */
static const struct segment *find_segment(const struct layout *layout, size_t offset)
{
	const struct segment *last = &layout->segments[layout->hint];

	if (layout->hint + 1 < layout->count && !compare_offset(&offset, last + 1))
		return last + 1;
	if (!compare_offset(&offset, last))
		return last;
	return bsearch(&offset, layout->segments, layout->count, sizeof(*last), compare_offset);
}

NOINLINE struct span layout_run(struct layout *layout, size_t offset, size_t size)
{
	if (!size)
		return span_of(NULL, 0);

	const struct strides *strides = layout->strides;
	if (strides)
		return span_of(strides_address(strides, offset),
			       MIN(size, strides->run - offset % strides->run));

	const struct segment *segment = find_segment(layout, offset);
	layout->hint = (size_t)(segment - layout->segments);
	return span_of(segment->base + (offset - segment->start),
		       MIN(size, segment[1].start - offset));
}

/* A position in a span, and the contiguous bytes that follow it. */
struct cursor {
	char *data;
	size_t size;
	const struct segment *segment; /* NULL without a layout */
};

static inline struct cursor cursor_at(struct span span)
{
	struct span run = span_run(span);

	return (struct cursor){run.data, run.size,
			       span.layout ? &span.layout->segments[span.layout->hint] : NULL};
}

/* The span must have bytes left after these `size`. */
static inline void cursor_advance(struct cursor *cursor, size_t size)
{
	cursor->data += size;
	cursor->size -= size;
	if (cursor->size || !cursor->segment)
		return;
	cursor->segment++;
	cursor->data = cursor->segment->base;
	cursor->size = cursor->segment[1].start - cursor->segment->start;
}

static void copy_strided(copy_fn *copy, struct span to, struct span from)
{
	bool packs = span_is_strided(from);
	struct span strided = packs ? from : to, other = packs ? to : from, run;

	for (size_t at = 0; at < from.size; at += run.size) {
		run = span_run(span_slice(other, at, from.size - at));
		if (packs)
			strides_pack(copy, strided.layout->strides, span_offset(strided) + at,
				     run.data, run.size);
		else
			strides_unpack(copy, strided.layout->strides, span_offset(strided) + at,
				       run.data, run.size);
	}
}

NOINLINE void span_copy_runs(copy_fn *copy, struct span to, struct span from)
{
	if (span_is_strided(to) || span_is_strided(from)) {
		copy_strided(copy, to, from);
		return;
	}

	struct cursor a = cursor_at(to), b = cursor_at(from);

	for (size_t left = from.size; left;) {
		size_t size = MIN(left, MIN(a.size, b.size));

		if (a.data != b.data)
			copy(a.data, b.data, size);
		if (!(left -= size))
			break;
		cursor_advance(&a, size);
		cursor_advance(&b, size);
	}
}

NOINLINE void span_combine_runs(combine_fn *combine, struct span out, struct span left,
				struct span right)
{
	struct cursor a = cursor_at(out), b = cursor_at(left), c = cursor_at(right);

	for (size_t rest = out.size; rest;) {
		size_t size = MIN(MIN(rest, a.size), MIN(b.size, c.size));

		combine(a.data, b.data, c.data, size);
		if (!(rest -= size))
			break;
		cursor_advance(&a, size);
		cursor_advance(&b, size);
		cursor_advance(&c, size);
	}
}

/* The pieces are small enough that the CPU overlaps the reads of one with the writes of the
 * last. */
NOINLINE void span_combine_streaming(combine_fn *combine, struct span out, struct span left,
				     struct span right)
{
	_Alignas(64) char piece[STREAM_PIECE_BYTES];

	for (size_t at = 0; at < out.size; at += sizeof(piece)) {
		struct span sum = span_of(piece, MIN(sizeof(piece), out.size - at));

		span_combine(combine, sum, span_slice(left, at, sum.size),
			     span_slice(right, at, sum.size));
		span_copy_by(copy_streaming, span_slice(out, at, sum.size), sum);
	}
	copy_fence();
}
