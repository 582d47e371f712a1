/* An elastic job whose processes are killed, stopped and cut off, and are started again. */
#ifndef TESTS_SIM_ELASTIC_H
#define TESTS_SIM_ELASTIC_H

#include <stdbool.h>
#include <stdint.h>

bool elastic_run(uint64_t seed);
/* Prints what has happened in all runs so far. */
void elastic_print_totals(void);

#endif
