/* Stages windows through scratch memory. */
#include "coll/op/staging.h"

#include "coll/backend.h"
#include "coll/kernels/kernels.h"
#include "coll/op/lane.h"

static void widen(const struct op *op, struct span to, struct span from)
{
	for (struct span run; from.size; from = span_after(from, run.size)) {
		run = span_run(from);
		kernel_widen(op->plan.type, (float *)(void *)to.data, run.data, run.size / 2);
		to = span_after(to, 2 * run.size);
	}
}

static void narrow(const struct op *op, struct span to, struct span from)
{
	for (struct span run; to.size; to = span_after(to, run.size)) {
		run = span_run(to);
		kernel_narrow(op->plan.type, run.data, (const float *)(void *)from.data,
			      run.size / 2);
		from = span_after(from, 2 * run.size);
	}
}

static void make_wide(const struct op *op, struct span to, struct span from)
{
	tutti_type type = plan_working_type(&op->plan);

	for (struct span run; from.size; from = span_after(from, run.size)) {
		run = span_run(from);
		wide_make(type, to.data, run.data, run.size / tutti_type_size(type),
			  op->plan.divisor);
		to = span_after(to, wide_scale(type) * run.size);
	}
}

static void average_wide(const struct op *op, struct span to, struct span from)
{
	tutti_type type = plan_working_type(&op->plan);
	uint32_t before = (uint32_t)op->group->rank;
	uint32_t terms = op->future.kind == TUTTI_KIND_SCAN     ? before + 1
			 : op->future.kind == TUTTI_KIND_EXSCAN ? before
								: op->plan.divisor;

	for (struct span run; to.size; to = span_after(to, run.size)) {
		run = span_run(to);
		wide_average(type, run.data, from.data, run.size / tutti_type_size(type),
			     op->plan.divisor, terms);
		from = span_after(from, wide_scale(type) * run.size);
	}
}

/* Copies an input into the form that the algorithm computes in. */
static void load(const struct lane *lane, struct span to, struct span from)
{
	const struct op *op = lane->op;

	if (op->plan.precise && lane->wide) {
		struct span floats = span_slice(lane->average.floats, 0, 2 * from.size);

		widen(op, floats, from);
		make_wide(op, to, floats);
	} else if (op->plan.precise) {
		widen(op, to, from);
	} else if (lane->wide) {
		make_wide(op, to, from);
	} else {
		span_copy(to, from);
	}
}

/* The reverse, for the result. */
static void store(const struct lane *lane, struct span to, struct span from)
{
	const struct op *op = lane->op;

	if (op->plan.precise && lane->wide) {
		struct span floats = span_slice(lane->average.floats, 0, 2 * to.size);

		average_wide(op, floats, from);
		narrow(op, to, floats);
	} else if (op->plan.precise) {
		narrow(op, to, from);
	} else {
		average_wide(op, to, from);
	}
}

static bool converts(const struct lane *lane)
{
	return lane->op->plan.precise || lane->wide;
}

static bool add_locals(struct lane *lane, struct span sum)
{
	const struct op *op = lane->op;
	struct span converted;

	if (converts(lane) && op->local_count > 1 && !lane_scratch(lane, &converted, sum.size))
		return false;
	for (size_t i = 1; i < op->local_count; i++) {
		struct span next = staging_local(lane, &lane->in, i, 0);

		if (converts(lane))
			load(lane, converted, next);
		if (!lane_combine(lane, sum, sum, converts(lane) ? converted : next))
			return false;
	}
	return true;
}

bool staging_load(struct lane *lane)
{
	const struct op *op = lane->op;
	struct blocks staged;
	struct span out;

	if ((!op->plan.kernel && !op->plan.user) || (!converts(lane) && op->local_count <= 1))
		return true;

	size_t scale = lane_element(lane) / op->plan.element;
	if (!lane_pack(lane, &staged, &lane->in, 0, staging_inputs(lane), scale) ||
	    (op->plan.precise && lane->wide &&
	     !lane_scratch(lane, &lane->average.floats, staged.all.size / 2)))
		return false;
	for (int i = 0; i < staging_inputs(lane); i++)
		load(lane, block(&staged, i), block(&lane->in, i));
	if (!add_locals(lane, staged.all))
		return false;
	lane->in = staged;
	if (!converts(lane))
		return true;
	if (!lane_scratch(lane, &out, scale * block(&lane->out, 0).size))
		return false;
	lane->out = blocks_even(out, out.size);
	return true;
}

bool staging_convert(struct lane *lane)
{
	lane->result = lane->out;
	return lane->op->plan.divisor > 1 || staging_load(lane);
}

NOINLINE bool staging_before(struct lane *lane)
{
	lane->locals = lane->op->locals;
	return (!lane->op->device || op_backend(lane->op)->begin_window(lane)) &&
	       staging_convert(lane);
}

static void fill_locals(const struct lane *lane)
{
	const struct op *op = lane->op;
	int count = op->future.kind == TUTTI_KIND_ALLGATHER ? lane->size : 1;

	for (size_t i = 0; i < op->local_count && op->future.kind != TUTTI_KIND_REDUCE; i++)
		for (int index = 0; index < count; index++)
			span_copy(staging_local(lane, &lane->result, i, index),
				  block(&lane->result, index));
}

NOINLINE void staging_after(struct lane *lane)
{
	const struct op *op = lane->op;

	if (converts(lane) && blocks_present(&lane->result))
		store(lane, block(&lane->result, 0), block(&lane->out, 0));
	if (!op->device || !op_backend(op)->end_window(lane))
		fill_locals(lane);
}
