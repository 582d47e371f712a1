/* Which algorithm serves an operation. */
#ifndef COLL_OP_CHOICE_H
#define COLL_OP_CHOICE_H

#include "coll/op/lane.h"

/* For a run of `kind` over the operation's `in` and `out`. Every rank gets the same answer. */
const struct algorithm *choose_algorithm(const struct op *op, tutti_kind kind);

/* For a phase of a hierarchy, among this many ranks. */
const struct algorithm *choose_phase(const struct op *op, tutti_kind kind, int ranks,
				     bool one_host);

/* Notes in a new group, of this many ranks, which calls may take the shortcut. */
void choose_shortcuts(tutti_group *group, int ranks);

/* Applies options.algorithm to a described operation. False after op_invalid. */
bool force_algorithm(struct op *op, const char *name);

#endif
