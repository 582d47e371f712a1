/* Chooses how an average is summed. */
#include "coll/run/average.h"

#include "coll/algorithms/algorithms.h"
#include "coll/kernels/wide.h"
#include "coll/op/staging.h"
#include "runtime/base/units.h"

/* Bytes of input from which a round of tiny messages costs less than sending twice as much. */
#define ASKING_BYTES (16 * KIB)

/* With options.precise, F32 holds every sum of F16. */
static bool can_overflow(const struct op *op)
{
	return !op->plan.precise || op->plan.type != TUTTI_F16;
}

/* In a reduce or a scan the chunks flow one way, and asking would stall that pipeline. */
static bool asks(const struct op *op)
{
	tutti_kind kind = op->future.kind;

	return can_overflow(op) && op->plan.type <= TUTTI_F64 && op->in.all.size >= ASKING_BYTES &&
	       (kind == TUTTI_KIND_ALLREDUCE || kind == TUTTI_KIND_REDUCE_SCATTER);
}

static bool has_large_value(const struct op *op, struct span data)
{
	for (struct span run; data.size; data = span_after(data, run.size)) {
		run = span_run(data);
		if (wide_needed(op->plan.type, run.data, run.size / op->plan.element,
				op->plan.divisor))
			return true;
	}
	return false;
}

static bool chunk_has_large_value(const struct chunk *chunk)
{
	const struct op *op = chunk->op;

	for (int i = 0; i < staging_inputs(chunk); i++)
		if (has_large_value(op, block(&chunk->in, i)))
			return true;
	for (size_t i = 1; i < op->local_count; i++)
		if (has_large_value(op, staging_local(chunk, &chunk->in, i, 0)))
			return true;
	return false;
}

/* A rank that needs wide terms contributes all ones. That is NaN in every float type, so it
 * survives the sum. */
NOINLINE co_result average_run(struct chunk *chunk)
{
	struct average_state *co = &chunk->average;
	struct span answer = span_of(&co->answer, sizeof(co->answer));

	CO_BEGIN(co);
	chunk->wide = false;
	co->answer = can_overflow(chunk->op);
	if (asks(chunk->op)) {
		co->answer = chunk_has_large_value(chunk) ? UINT64_MAX : 0;
		CO_CALL(co, doubling_allreduce(chunk->co, chunk, answer, answer));
		chunk->step++;
	}
	chunk->wide = co->answer != 0;
	if (!staging_load(chunk))
		return CO_WAITING;
	CO_CALL(co, chunk->op->plan.algorithm->run(chunk->co, chunk));
	CO_END(co);
}
