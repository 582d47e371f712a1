/* A plan is everything that follows from the shape of a call: its kind, count, type, reduction,
 * root and group. It does not depend on the buffers. Each operation holds a copy of its plan, and
 * coll/run/planner.c makes plans and keeps the recent ones. */
#ifndef COLL_OP_PLAN_H
#define COLL_OP_PLAN_H

#include "runtime/base/span.h"

#include <tutti/base.h>

/* Values that all ranks must share, beyond the signature's own fields. */
struct extras {
	const char *label;
	const size_t *values;
	size_t count;
};

/* The shape of a call to a dense collective. */
struct plan_key {
	tutti_kind kind;
	tutti_type type;
	tutti_op op;
	int root;
	size_t count;
};

struct plan {
	tutti_type type;
	tutti_op reduction;
	int root;
	uint32_t divisor;           /* the number of terms in an average of more than two; else 1 */
	size_t element;             /* bytes */
	combine_fn *kernel;         /* of a built-in reduction */
	const struct user_op *user; /* of a registered one */
	const struct codec *codec;  /* NULL unless its messages are compressed */
	struct extras extras;
	bool pairwise;       /* each count is known only to the two ranks of its pair */
	bool precise;        /* it computes in F32 */
	bool staged;         /* its chunks may have to be converted or copied: see staging.h */
	bool forced;         /* options.algorithm has chosen the algorithm */
	uint8_t compression; /* the tutti_compression that was asked for, or 0 for none */
	uint16_t shares;     /* the ranks of each host that carry a chunk: see hierarchy.c */

	const struct algorithm *algorithm; /* NULL until it is chosen */
	size_t chunk_bytes; /* bytes of each block that the algorithm sees at a time */
	size_t chunks;
	/* On a long path, the binary logarithm of the agreed bandwidth-delay product; else 0. */
	uint8_t long_path_bits;
};

/* The type that the kernel computes in. */
static inline tutti_type plan_working_type(const struct plan *plan)
{
	return plan->precise ? TUTTI_F32 : plan->type;
}

#endif
