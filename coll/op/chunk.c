/* Gives algorithms memory, and reduces spans for them. */
#include "coll/op/chunk.h"

#include "coll/kernels/float_mode.h"
#include "coll/kernels/kernels.h"

#include <errno.h>

static struct pool *pool_of(const struct chunk *chunk)
{
	return &chunk->op->future.runtime->pool;
}

NOINLINE bool chunk_scratch(struct chunk *chunk, struct span *scratch, size_t bytes)
{
	*scratch = span_of(scratch_take(pool_of(chunk), &chunk->scratch, bytes), bytes);
	if (!scratch->data)
		call_fail_here(&chunk->op->call, CAUSE_SYSTEM, ENOMEM);
	return scratch->data;
}

bool chunk_pack(struct chunk *chunk, struct blocks *packed, const struct blocks *like, int first,
		int count, size_t scale)
{
	size_t each = block(like, first).size * scale, total = each * (size_t)count;
	struct span table;

	*packed = blocks_even(span_of(NULL, 0), each);
	if (like->offsets) {
		if (!chunk_scratch(chunk, &table, ((size_t)count + 1) * sizeof(size_t)))
			return false;

		size_t *offsets = (size_t *)(void *)table.data;
		offsets[0] = 0;
		for (int i = 0; i < count; i++)
			offsets[i + 1] =
				offsets[i] + block(like, (first + i) % chunk->size).size * scale;
		total = offsets[count];
		packed->offsets = offsets;
		packed->widest = packed->most = MIN(like->widest, like->most) * scale;
	}
	return chunk_scratch(chunk, &packed->all, total);
}

NOINLINE bool chunk_is_zero_copy(const struct chunk *chunk, struct span data)
{
	const struct op *op = chunk->op;
	uint64_t offset;

	return op->group->one_host && op->plan.divisor == 1 &&
	       heap_locate(&op->group->world->net.heap, data, &offset);
}

struct deferred_reduction {
	struct span out, left, right;
};

NOINLINE void chunk_recv_reduce_later(struct chunk *chunk, int from, struct span out,
				      struct span own)
{
	struct span incoming, state;

	if (!chunk_scratch(chunk, &incoming, out.size) ||
	    !chunk_scratch(chunk, &state, sizeof(*chunk->deferred)))
		return;
	chunk->defers = true;
	chunk->deferred = (struct deferred_reduction *)(void *)state.data;
	chunk->deferred->out = out;
	chunk->deferred->left = from < chunk->rank ? incoming : own;
	chunk->deferred->right = from < chunk->rank ? own : incoming;
	chunk_recv(chunk, from, incoming);
}

bool chunk_settle(struct chunk *chunk)
{
	chunk->defers = false;
	return chunk_combine(chunk, chunk->deferred->out, chunk->deferred->left,
			     chunk->deferred->right);
}

/* The user's function writes over its left operand, and the two are never the same memory. */
static bool combine_run(struct chunk *chunk, struct span out, struct span left, struct span right)
{
	const struct op *op = chunk->op;
	const tutti_reduction *reduction = &op->plan.user->reduction;
	struct span sum = out;

	if (out.data == right.data && !chunk_scratch(chunk, &sum, out.size))
		return false;
	span_copy(sum, left);

	uint64_t mode = float_mode_enter();
	reduction->combine(sum.data, right.data, out.size / op->plan.element, op->plan.type,
			   reduction->arg);
	float_mode_leave(mode);
	span_copy(out, sum);
	return true;
}

NOINLINE bool chunk_combine(struct chunk *chunk, struct span out, struct span left,
			    struct span right)
{
	if (chunk->op->plan.kernel) {
		span_combine(chunk->op->plan.kernel, out, left, right);
		return true;
	}
	while (out.size) {
		struct span a = span_run(out), b = span_run(left), c = span_run(right);

		a.size = b.size = c.size = MIN(a.size, MIN(b.size, c.size));
		if (!combine_run(chunk, a, b, c))
			return false;
		out = span_after(out, a.size);
		left = span_after(left, a.size);
		right = span_after(right, a.size);
	}
	return true;
}

NOINLINE void chunk_average(struct chunk *chunk, struct span sum, uint32_t terms)
{
	tutti_type type = plan_working_type(&chunk->op->plan);

	if (chunk->wide)
		return;
	for (struct span run; sum.size; sum = span_after(sum, run.size)) {
		run = span_run(sum);
		kernel_divide(type, run.data, run.size / tutti_type_size(type), terms);
	}
}
