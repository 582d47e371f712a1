/* Averages, whose sum may overflow although the average fits. Two terms have a kernel that averages
 * them. More are staged as wide terms (see kernels/wide.h), which at least doubles the traffic. So
 * in a large operation on floats the ranks first ask each other, window by window, whether any has
 * a value that needs it. The bits of a result are the same either way. */
#ifndef COLL_OP_AVERAGE_H
#define COLL_OP_AVERAGE_H

#include "coll/op/op.h"

/* Sets the kernel and the divisor of an operation whose reduction is TUTTI_AVG. */
void average_plan(struct op *op, uint32_t terms);

/* Takes the place of the algorithm on each window of an operation whose divisor is above 1. */
co_result average_run(struct lane *lane);

#endif
