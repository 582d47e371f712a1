/* Chooses the algorithm for an operation. */
#ifndef COLL_ALGORITHMS_CHOICE_H
#define COLL_ALGORITHMS_CHOICE_H

#include "coll/op/chunk.h"

/* `bytes` is the size of the largest block. Every rank of the group gets the same answer. */
const struct algorithm *choose_algorithm(const struct plan *plan, const tutti_group *group,
					 tutti_kind kind, size_t bytes);

/* Applies options.algorithm to an operation that has been described. If the name is unknown or the
 * algorithm cannot run the operation, it calls op_invalid and returns false. */
bool force_algorithm(struct op *op, const char *name);

#endif
