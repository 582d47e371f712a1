/* Which algorithm serves an operation. */
#ifndef COLL_ALGORITHMS_CHOICE_H
#define COLL_ALGORITHMS_CHOICE_H

#include "coll/op/lane.h"

/* `bytes` is the size of the largest block. Every rank of the group gets the same answer. */
const struct algorithm *choose_algorithm(const struct plan *plan, const tutti_group *group,
					 tutti_kind kind, size_t bytes);

/* Applies options.algorithm to a described operation. False after op_invalid. */
bool force_algorithm(struct op *op, const char *name);

#endif
