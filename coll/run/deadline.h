/* The timer of an operation that has to wait. */
#ifndef COLL_RUN_DEADLINE_H
#define COLL_RUN_DEADLINE_H

#include "coll/op/op.h"

/* For an operation that is still pending as its call returns. */
void op_start_clock(struct op *op);

#endif
