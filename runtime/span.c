/* Walks spans that have a layout. */
#include "runtime/span.h"

#include "runtime/error.h"

static bool holds(const struct layout *layout, size_t index, size_t offset)
{
	return index < layout->count && layout->segments[index].start <= offset &&
	       offset < layout->segments[index + 1].start;
}

static size_t find_segment(const struct layout *layout, size_t offset)
{
	size_t low = 0, high = layout->count;

	if (holds(layout, layout->hint + 1, offset))
		return layout->hint + 1;
	if (holds(layout, layout->hint, offset))
		return layout->hint;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (layout->segments[middle].start <= offset)
			low = middle;
		else
			high = middle;
	}
	return low;
}

NOINLINE struct span layout_run(struct layout *layout, size_t offset, size_t size)
{
	if (!size)
		return span_of(NULL, 0);
	layout->hint = find_segment(layout, offset);

	const struct segment *segment = &layout->segments[layout->hint];
	return span_of(segment->base + (offset - segment->start),
		       MIN(size, segment[1].start - offset));
}

NOINLINE void span_copy_runs(struct span to, struct span from)
{
	while (from.size) {
		struct span a = span_run(to), b = span_run(from);
		size_t size = MIN(a.size, b.size);

		if (a.data != b.data)
			memcpy(a.data, b.data, size);
		to = span_after(to, size);
		from = span_after(from, size);
	}
}

NOINLINE void span_combine_runs(combine_fn *combine, struct span out, struct span left,
				struct span right)
{
	while (out.size) {
		struct span a = span_run(out), b = span_run(left), c = span_run(right);
		size_t size = MIN(a.size, MIN(b.size, c.size));

		combine(a.data, b.data, c.data, size);
		out = span_after(out, size);
		left = span_after(left, size);
		right = span_after(right, size);
	}
}
