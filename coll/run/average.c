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

/* In a reduce or a scan the windows flow one way, and asking would stall that pipeline. */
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

static bool window_has_large_value(const struct lane *lane)
{
	const struct op *op = lane->op;

	for (int i = 0; i < staging_inputs(lane); i++)
		if (has_large_value(op, block(&lane->in, i)))
			return true;
	for (size_t i = 1; i < op->local_count; i++)
		if (has_large_value(op, staging_local(lane, &lane->in, i, 0)))
			return true;
	return false;
}

/* A rank says yes with all ones, which is NaN in every type, and so survives the sum. */
NOINLINE co_result average_run(struct lane *lane)
{
	struct average_state *co = &lane->average;
	struct span answer = span_of(&co->answer, sizeof(co->answer));

	CO_BEGIN(co);
	lane->wide = false;
	co->answer = can_overflow(lane->op);
	if (asks(lane->op)) {
		co->answer = window_has_large_value(lane) ? UINT64_MAX : 0;
		CO_CALL(co, doubling_allreduce(lane->co, lane, answer, answer));
		lane->step++;
	}
	lane->wide = co->answer != 0;
	if (!staging_load(lane))
		return CO_WAITING;
	CO_CALL(co, lane->op->plan.algorithm->run(lane->co, lane));
	CO_END(co);
}
