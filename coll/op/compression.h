/* Decides whether an operation is compressed. */
#ifndef COLL_OP_COMPRESSION_H
#define COLL_OP_COMPRESSION_H

#include "coll/op/op.h"

/* Whether compression applies to this kind, type and reduction. */
static inline bool compression_suits(const struct plan *plan, tutti_kind kind)
{
	return (kind == TUTTI_KIND_ALLREDUCE || kind == TUTTI_KIND_REDUCE_SCATTER) &&
	       plan->type == TUTTI_F32 &&
	       (plan->reduction == TUTTI_SUM || plan->reduction == TUTTI_AVG);
}

/* Applies options.compression, options.residual and the group's compression to an operation that
 * has been described. Returns false after op_invalid. */
bool compression_apply(struct op *op, const tutti_options *options);

#endif
