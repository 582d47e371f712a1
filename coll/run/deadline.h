/* The timer of an operation that has to wait. */
#ifndef COLL_RUN_DEADLINE_H
#define COLL_RUN_DEADLINE_H

#include "coll/op/op.h"

/* Starts the timer of an operation that is still pending when its call returns. */
void op_start_timer(struct op *op);

#endif
