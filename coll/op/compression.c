/* Checks the options of a compressed sum, and changes its plan. It also sets a group's default. */
#include "coll/op/compression.h"

#include "coll/kernels/codec.h"
#include "coll/kernels/kernels.h"
#include "coll/op/check.h"
#include "coll/op/thresholds.h"

static bool check_known(const char *name, tutti_compression compression)
{
	return (unsigned)compression <= TUTTI_COMPRESSION_NONE || codec_find(compression) ||
	       op_invalid("%s is %d, which is no tutti_compression", name, (int)compression);
}

static tutti_compression zero_if_none(tutti_compression compression)
{
	return codec_find(compression) ? compression : TUTTI_COMPRESSION_DEFAULT;
}

tutti_status tutti_group_set_compression(tutti_group *group, tutti_compression compression)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	if (!check_known("compression", compression))
		return TUTTI_INVALID;
	group_lock(group);
	group->compression = zero_if_none(compression);
	memory_free(group->plans); /* they say whether the fast path may be taken */
	group->plans = NULL;
	runtime_unlock(group->runtime);
	return TUTTI_OK;
}

static bool overlaps(struct span a, struct span b)
{
	return span_offset(a) < span_offset(b) + b.size && span_offset(b) < span_offset(a) + a.size;
}

static bool check_residual(struct op *op, float *residual)
{
	struct span span = span_of(residual, op->in.all.size);

	if (op->future.kind != TUTTI_KIND_ALLREDUCE || op->in.all.layout || op->local_count ||
	    !compression_suits(&op->plan, op->future.kind))
		return op_invalid(
			"options.residual needs a tutti_allreduce of f32 with sum or avg");
	if (!check_buffer(op, ARGUMENT("options.residual"), residual, span.size))
		return false;
	if (overlaps(span, op->in.all) || overlaps(span, op->out.all))
		return op_invalid("options.residual overlaps in or out");
	op->residual = span.data;
	return true;
}

/* An average becomes a sum, whose terms staging.c divides first so that it cannot overflow. */
static void use_codec(struct op *op)
{
	struct plan *plan = &op->plan;

	plan->codec = codec_find(plan->compression);
	plan->chunks = 0;
	plan->divisor = 1;
	plan->kernel = kernel_find(TUTTI_F32, TUTTI_SUM);
	plan->staged |= plan->reduction == TUTTI_AVG || op->residual;
}

NOINLINE bool compression_apply(struct op *op, const tutti_options *options)
{
	tutti_compression asked = zero_if_none(options->compression);
	bool suits = compression_suits(&op->plan, op->future.kind);

	if (!check_known("options.compression", options->compression))
		return false;
	if (asked && !suits)
		return op_invalid("options.compression needs an allreduce or a reduce_scatter of "
				  "f32 with sum or avg");
	if (asked && options->algorithm)
		return op_invalid("options.compression and options.algorithm cannot be combined");
	if (options->residual && !check_residual(op, options->residual))
		return false;
	if (suits && !options->algorithm)
		op->plan.compression =
			(uint8_t)(options->compression ? asked : op->group->compression);
	if (op->plan.compression && !op->group->one_host &&
	    op->in.all.size >= COMPRESSED_LEAST_BYTES)
		use_codec(op);
	return true;
}
