/* Stages chunks through scratch memory. */
#include "coll/op/staging.h"

#include "coll/backend.h"
#include "coll/kernels/kernels.h"
#include "coll/op/chunk.h"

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

static bool divides_terms(const struct op *op)
{
	return op->plan.codec && op->plan.reduction == TUTTI_AVG;
}

/* Copies an input into the form that the algorithm computes in. */
static void load(const struct chunk *chunk, struct span to, struct span from)
{
	const struct op *op = chunk->op;

	if (op->plan.precise && chunk->wide) {
		struct span floats = span_of(chunk->average.floats, 2 * from.size);

		widen(op, floats, from);
		make_wide(op, to, floats);
	} else if (op->plan.precise) {
		widen(op, to, from);
	} else if (chunk->wide) {
		make_wide(op, to, from);
	} else {
		span_copy(to, from);
		if (divides_terms(op))
			kernel_divide(TUTTI_F32, to.data, to.size / sizeof(float),
				      (uint32_t)op->group->size *
					      (uint32_t)MAX(op->local_count, 1));
	}
}

/* The reverse, for the result. */
static void store(const struct chunk *chunk, struct span to, struct span from)
{
	const struct op *op = chunk->op;

	if (op->plan.precise && chunk->wide) {
		struct span floats = span_of(chunk->average.floats, 2 * to.size);

		average_wide(op, floats, from);
		narrow(op, to, floats);
	} else if (op->plan.precise) {
		narrow(op, to, from);
	} else {
		average_wide(op, to, from);
	}
}

static bool converts(const struct chunk *chunk)
{
	return chunk->op->plan.precise || chunk->wide;
}

static bool changes_terms(const struct chunk *chunk)
{
	return converts(chunk) || divides_terms(chunk->op);
}

/* The algorithm leaves new errors only where this rank compresses, so the rest must be cleared. */
static void add_residual(struct chunk *chunk, struct span terms)
{
	chunk->residual = chunk->op->residual + chunk->from;
	span_combine(chunk->op->plan.kernel, terms, terms, span_of(chunk->residual, terms.size));
	memset(chunk->residual, 0, terms.size);
}

static bool add_locals(struct chunk *chunk, struct span sum)
{
	const struct op *op = chunk->op;
	struct span converted = {0};

	if (changes_terms(chunk) && op->local_count > 1 &&
	    !chunk_scratch(chunk, &converted, sum.size))
		return false;
	for (size_t i = 1; i < op->local_count; i++) {
		struct span next = staging_local(chunk, &chunk->in, i, 0);

		if (changes_terms(chunk))
			load(chunk, converted, next);
		if (!chunk_combine(chunk, sum, sum, changes_terms(chunk) ? converted : next))
			return false;
	}
	return true;
}

bool staging_load(struct chunk *chunk)
{
	const struct op *op = chunk->op;
	bool feeds_back = op->plan.codec && op->residual;
	struct blocks staged;
	struct span out, floats = {0};

	if ((!op->plan.kernel && !op->plan.user) ||
	    (!changes_terms(chunk) && !feeds_back && op->local_count <= 1))
		return true;

	size_t scale = chunk_element(chunk) / op->plan.element;
	if (!chunk_pack(chunk, &staged, &chunk->in, 0, staging_inputs(chunk), scale) ||
	    (op->plan.precise && chunk->wide &&
	     !chunk_scratch(chunk, &floats, staged.all.size / 2)))
		return false;
	chunk->average.floats = floats.data;
	for (int i = 0; i < staging_inputs(chunk); i++)
		load(chunk, block(&staged, i), block(&chunk->in, i));
	if (!add_locals(chunk, staged.all))
		return false;
	if (feeds_back)
		add_residual(chunk, staged.all);
	chunk->in = staged;
	if (!converts(chunk))
		return true;
	if (!chunk_scratch(chunk, &out, scale * block(&chunk->out, 0).size))
		return false;
	chunk->out = blocks_even(out, out.size);
	return true;
}

bool staging_convert(struct chunk *chunk)
{
	chunk->result = blocks_present(&chunk->out) ? block(&chunk->out, 0) : span_of(NULL, 0);
	return chunk->op->plan.divisor > 1 || staging_load(chunk);
}

NOINLINE bool staging_before(struct chunk *chunk)
{
	chunk->locals = chunk->op->locals;
	return (!chunk->op->device || op_backend(chunk->op)->begin_chunk(chunk)) &&
	       staging_convert(chunk);
}

static void fill_locals(const struct chunk *chunk)
{
	const struct op *op = chunk->op;
	int count = op->future.kind == TUTTI_KIND_ALLGATHER ? chunk->size : 1;
	struct blocks out;

	blocks_view(&out, &op->out, chunk->from, op->plan.chunk_bytes);
	for (size_t i = 0; i < op->local_count && op->future.kind != TUTTI_KIND_REDUCE; i++)
		for (int index = 0; index < count; index++)
			span_copy(staging_local(chunk, &out, i, index), block(&out, index));
}

NOINLINE void staging_after(struct chunk *chunk)
{
	const struct op *op = chunk->op;

	if (converts(chunk))
		store(chunk, chunk->result, block(&chunk->out, 0));
	if (!op->device || !op_backend(op)->end_chunk(chunk))
		fill_locals(chunk);
}
