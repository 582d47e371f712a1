/* Stages windows through scratch memory. */
#include "coll/staging.h"

#include "coll/backend.h"
#include "coll/kernels/kernels.h"
#include "coll/lane.h"

static void load(const struct op *op, struct span to, struct span from)
{
	if (!op->precise) {
		span_copy(to, from);
		return;
	}
	for (struct span run; from.size; from = span_after(from, run.size)) {
		run = span_run(from);
		kernel_widen(op->type, (float *)(void *)to.data, run.data, run.size / 2);
		to = span_after(to, 2 * run.size);
	}
}

static void narrow(const struct op *op, struct span to, struct span from)
{
	for (struct span run; to.size; to = span_after(to, run.size)) {
		run = span_run(to);
		kernel_narrow(op->type, run.data, (const float *)(void *)from.data, run.size / 2);
		from = span_after(from, 2 * run.size);
	}
}

/* The same window of another local buffer. */
static struct span local_block(const struct lane *lane, const struct blocks *like, size_t local,
			       int index)
{
	struct blocks blocks = *like;

	blocks.all.data = lane->locals[local];
	return block(&blocks, index);
}

static bool add_locals(struct lane *lane, struct span sum)
{
	const struct op *op = lane->op;
	struct span wide;

	if (op->precise && op->local_count > 1 && !lane_scratch(lane, &wide, sum.size))
		return false;
	for (size_t i = 1; i < op->local_count; i++) {
		struct span next = local_block(lane, &lane->in, i, 0);

		if (op->precise)
			load(op, wide, next);
		if (!lane_combine(lane, sum, sum, op->precise ? wide : next))
			return false;
	}
	return true;
}

bool staging_convert(struct lane *lane)
{
	const struct op *op = lane->op;
	int count = op->future.kind == TUTTI_KIND_REDUCE_SCATTER ? lane->size : 1;
	struct blocks staged;
	struct span out;

	lane->result = lane->out;
	if ((!op->kernel && !op->user) || (!op->precise && op->local_count <= 1))
		return true;
	if (!lane_pack(lane, &staged, &lane->in, 0, count, op->precise ? 2 : 1))
		return false;
	for (int i = 0; i < count; i++)
		load(op, block(&staged, i), block(&lane->in, i));
	if (!add_locals(lane, staged.all))
		return false;
	lane->in = staged;
	if (!op->precise)
		return true;
	if (!lane_scratch(lane, &out, 2 * block(&lane->out, 0).size))
		return false;
	lane->out = blocks_even(out, out.size);
	return true;
}

NOINLINE bool staging_before(struct lane *lane)
{
	lane->locals = lane->op->locals;
	return (!lane->op->device || backend_begin_window(lane)) && staging_convert(lane);
}

static void fill_locals(const struct lane *lane)
{
	const struct op *op = lane->op;
	int count = op->future.kind == TUTTI_KIND_ALLGATHER ? lane->size : 1;

	for (size_t i = 0; i < op->local_count && op->future.kind != TUTTI_KIND_REDUCE; i++)
		for (int index = 0; index < count; index++)
			span_copy(local_block(lane, &lane->result, i, index),
				  block(&lane->result, index));
}

NOINLINE void staging_after(struct lane *lane)
{
	const struct op *op = lane->op;

	if (op->precise && blocks_present(&lane->result))
		narrow(op, block(&lane->result, 0), block(&lane->out, 0));
	if (!op->device || !backend_end_window(lane))
		fill_locals(lane);
}
