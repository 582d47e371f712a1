/* Gives algorithms memory, and reduces spans for them. */
#include "coll/op/lane.h"

#include "coll/kernels/float_mode.h"
#include "coll/kernels/kernels.h"

#include <errno.h>

static struct pool *pool_of(const struct lane *lane)
{
	return &lane->op->future.runtime->pool;
}

NOINLINE bool lane_scratch(struct lane *lane, struct span *scratch, size_t bytes)
{
	*scratch = span_of(chunk_take(pool_of(lane), &lane->scratch, bytes), bytes);
	if (!scratch->data)
		call_fail_here(&lane->op->call, CAUSE_SYSTEM, ENOMEM);
	return scratch->data;
}

bool lane_pack(struct lane *lane, struct blocks *packed, const struct blocks *like, int first,
	       int count, size_t scale)
{
	size_t each = block(like, first).size * scale, total = each * (size_t)count;
	struct span table;

	*packed = blocks_even(span_of(NULL, 0), each);
	if (like->offsets) {
		if (!lane_scratch(lane, &table, ((size_t)count + 1) * sizeof(size_t)))
			return false;

		size_t *offsets = (size_t *)(void *)table.data;
		offsets[0] = 0;
		for (int i = 0; i < count; i++)
			offsets[i + 1] =
				offsets[i] + block(like, (first + i) % lane->size).size * scale;
		total = offsets[count];
		packed->offsets = offsets;
		packed->widest = packed->most = MIN(like->widest, like->most) * scale;
	}
	return lane_scratch(lane, &packed->all, total);
}

NOINLINE bool lane_is_zero_copy(const struct lane *lane, struct span data)
{
	const struct op *op = lane->op;
	uint64_t offset;

	return op->group->one_host && op->plan.divisor == 1 &&
	       heap_locate(&op->group->world->net.heap, data, &offset);
}

NOINLINE void lane_recv_reduce_later(struct lane *lane, int from, struct span out, struct span own)
{
	struct span incoming;

	if (!lane_scratch(lane, &incoming, out.size))
		return;
	lane->defers = true;
	lane->deferred.out = out;
	lane->deferred.left = from < lane->rank ? incoming : own;
	lane->deferred.right = from < lane->rank ? own : incoming;
	lane_recv(lane, from, incoming);
}

bool lane_settle(struct lane *lane)
{
	lane->defers = false;
	return lane_combine(lane, lane->deferred.out, lane->deferred.left, lane->deferred.right);
}

/* The user's function writes over its left operand, and the two are never the same memory. */
static bool combine_run(struct lane *lane, struct span out, struct span left, struct span right)
{
	const struct op *op = lane->op;
	const tutti_reduction *reduction = &op->plan.user->reduction;
	struct span sum = out;

	if (out.data == right.data && !lane_scratch(lane, &sum, out.size))
		return false;
	span_copy(sum, left);

	uint64_t mode = float_mode_enter();
	reduction->combine(sum.data, right.data, out.size / op->plan.element, op->plan.type,
			   reduction->arg);
	float_mode_leave(mode);
	span_copy(out, sum);
	return true;
}

NOINLINE bool lane_combine(struct lane *lane, struct span out, struct span left, struct span right)
{
	if (lane->op->plan.kernel) {
		span_combine(lane->op->plan.kernel, out, left, right);
		return true;
	}
	while (out.size) {
		struct span a = span_run(out), b = span_run(left), c = span_run(right);

		a.size = b.size = c.size = MIN(a.size, MIN(b.size, c.size));
		if (!combine_run(lane, a, b, c))
			return false;
		out = span_after(out, a.size);
		left = span_after(left, a.size);
		right = span_after(right, a.size);
	}
	return true;
}

NOINLINE void lane_average(struct lane *lane, struct span sum, uint32_t terms)
{
	tutti_type type = plan_working_type(&lane->op->plan);

	if (lane->wide)
		return;
	for (struct span run; sum.size; sum = span_after(sum, run.size)) {
		run = span_run(sum);
		kernel_divide(type, run.data, run.size / tutti_type_size(type), terms);
	}
}
