/* Checks the tutti_layout of a strided buffer, and turns it into a span. */
#include "coll/api/layout.h"

#include "coll/op/check.h"

/* The bytes from the start of the first element to the end of the last, or SIZE_MAX. */
static size_t extent_of(const tutti_layout *layout, size_t element)
{
	size_t extent = 1, reach;

	for (size_t d = 0; d < layout->dims; d++)
		if (__builtin_mul_overflow(layout->shape[d] - 1, layout->strides[d], &reach) ||
		    __builtin_add_overflow(extent, reach, &extent))
			return SIZE_MAX;
	return __builtin_mul_overflow(extent, element, &extent) ? SIZE_MAX : extent;
}

/* Whether a step in dimension `d` passes all elements of the dimensions with smaller strides. */
static bool steps_clear(const tutti_layout *layout, size_t d)
{
	size_t inner = 1;

	for (size_t other = 0; other < layout->dims; other++)
		if (other != d && layout->strides[other] <= layout->strides[d])
			inner += (layout->shape[other] - 1) * layout->strides[other];
	return layout->shape[d] == 1 || layout->strides[d] >= inner;
}

bool check_layout(const struct op *op, const tutti_layout *layout, size_t *count)
{
	if (!layout)
		return op_invalid("layout is NULL");
	if (layout->dims < 1 || layout->dims > TUTTI_DIMS_MAX)
		return op_invalid("layout->dims is %zu; it must be from 1 to %d", layout->dims,
				  TUTTI_DIMS_MAX);
	*count = 0;
	for (size_t d = 0; d < layout->dims; d++)
		if (!layout->shape[d])
			return true;
	if (extent_of(layout, op->plan.element) > BUFFER_BYTES_MAX)
		return op_invalid("layout reaches past the limit of 2^47 bytes in a buffer");
	*count = 1;
	for (size_t d = 0; d < layout->dims; d++) {
		if (!steps_clear(layout, d))
			return op_invalid("layout->strides[%zu] is %zu, so elements would overlap "
					  "or interleave",
					  d, layout->strides[d]);
		*count *= layout->shape[d];
	}
	return true;
}

bool span_of_layout(struct op *op, const void *buffer, const tutti_layout *layout,
		    struct span *span)
{
	size_t element = op->plan.element, bytes = element;

	if (!check_buffer(op, ARGUMENT("buffer"), buffer, extent_of(layout, element)))
		return false;

	struct strides *strides = op_alloc(op, 1, sizeof(*strides));
	if (!strides || !layout_begin(op, span, 0))
		return false;
	*strides = (struct strides){.base = (char *)buffer, .run = element};
	for (size_t d = layout->dims; d-- > 0; bytes *= layout->shape[d])
		strides_add(strides,
			    (struct dimension){layout->shape[d], layout->strides[d] * element});
	span->layout->strides = strides;
	span->size = bytes;
	if (!strides->dims)
		*span = span_of(buffer, bytes);
	return true;
}
