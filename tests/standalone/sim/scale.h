/* A large job, and what it costs each rank. */
#ifndef TESTS_SIM_SCALE_H
#define TESTS_SIM_SCALE_H

#include "tests/standalone/sim/sim.h"

/* Prints a table. False if a result is wrong, or if a cost does not grow like log(size). */
bool scale_run(int size, bool is_elastic);

/* The world of a rank that has a host to itself. */
tutti_group *scale_join(const struct process *self);

#endif
