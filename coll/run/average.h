/* Averages, whose sum may overflow although the average fits. Two terms have a kernel that averages
 * them. More are staged as wide terms (see kernels/wide.h), which at least doubles the traffic. So
 * in a large operation on floats the ranks first ask each other, chunk by chunk, whether any has
 * a value that needs it. The bits of a result are the same either way. */
#ifndef COLL_RUN_AVERAGE_H
#define COLL_RUN_AVERAGE_H

#include "coll/op/op.h"

/* Takes the place of the algorithm on each chunk of an operation whose divisor is above 1. */
co_result average_run(struct chunk *chunk);

#endif
