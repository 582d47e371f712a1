/* Finds and copies the bytes of strided memory. */
#include "runtime/base/strides.h"

#include <string.h>
#include <sys/param.h>

#define LONG_RUN_BYTES 1024 /* shorter runs gain nothing from a bulk or streaming copy */

void strides_add(struct strides *strides, struct dimension added)
{
	struct dimension *last = strides->dims ? &strides->dim[strides->dims - 1] : NULL;

	if (added.count == 1)
		return;
	if (!last && added.step == strides->run)
		strides->run *= added.count;
	else if (last && added.step == last->step * last->count)
		last->count *= added.count;
	else
		strides->dim[strides->dims++] = added;
}

char *strides_address(const struct strides *strides, size_t offset)
{
	char *address = strides->base + offset % strides->run;
	size_t index = offset / strides->run;

	for (size_t d = 0; d < strides->dims; index /= strides->dim[d++].count)
		address += index % strides->dim[d].count * strides->dim[d].step;
	return address;
}

static const struct dimension *widest_below(const struct strides *strides, size_t limit)
{
	const struct dimension *widest = NULL;

	for (const struct dimension *at = strides->dim; at < strides->dim + strides->dims; at++)
		if (at->step < limit && (!widest || at->step > widest->step))
			widest = at;
	return widest;
}

/* Descends to the last run that starts at or below `from`, and notes the run that follows it. */
uintptr_t strides_next(const struct strides *strides, uintptr_t from)
{
	uintptr_t start = (uintptr_t)strides->base, following = UINTPTR_MAX;

	if (from <= start)
		return start;
	for (const struct dimension *dim = widest_below(strides, SIZE_MAX); dim;
	     dim = widest_below(strides, dim->step)) {
		size_t index = MIN((from - start) / dim->step, dim->count - 1);

		start += index * dim->step;
		if (index + 1 < dim->count)
			following = start + dim->step;
	}
	return from - start < strides->run ? from : following;
}

static inline void copy_each(char *to, size_t to_step, const char *from, size_t from_step,
			     size_t run, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memcpy(to + i * to_step, from + i * from_step, run);
}

/* A constant size turns the memcpy of a single element into one load and one store. */
static void copy_runs(copy_fn *copy, char *to, size_t to_step, const char *from, size_t from_step,
		      size_t run, size_t count)
{
	if (run == 4)
		copy_each(to, to_step, from, from_step, 4, count);
	else if (run == 8)
		copy_each(to, to_step, from, from_step, 8, count);
	else if (run == 16)
		copy_each(to, to_step, from, from_step, 16, count);
	else if (run < LONG_RUN_BYTES)
		copy_each(to, to_step, from, from_step, run, count);
	else
		for (size_t i = 0; i < count; i++)
			copy(to + i * to_step, from + i * from_step, run);
}

/* Each turn copies a part of one run, or whole runs up to the end of the innermost dimension. */
static void walk(copy_fn *copy, const struct strides *strides, size_t offset, char *packed,
		 size_t bytes, bool packs)
{
	const struct dimension inner = strides->dim[0];

	for (size_t done = 0, run, count; done < bytes; done += run * count) {
		size_t at = offset + done, left = bytes - done;
		char *spread = strides_address(strides, at);

		run = MIN(strides->run - at % strides->run, left);
		count = run < strides->run ? 1
					   : MIN(left / run, inner.count - at / run % inner.count);
		if (packs)
			copy_runs(copy, packed + done, run, spread, inner.step, run, count);
		else
			copy_runs(copy, spread, inner.step, packed + done, run, run, count);
	}
}

void strides_pack(copy_fn *copy, const struct strides *from, size_t offset, char *to, size_t bytes)
{
	walk(copy, from, offset, to, bytes, true);
}

void strides_unpack(copy_fn *copy, const struct strides *to, size_t offset, const char *from,
		    size_t bytes)
{
	walk(copy, to, offset, (char *)from, bytes, false);
}
