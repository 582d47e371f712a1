/* Times allreduces on a model of a network. */
#ifndef TESTS_SIM_SPEED_H
#define TESTS_SIM_SPEED_H

#include <stdbool.h>
#include <stddef.h>

/* Prints a row of times: the library's choice, and up to 256 ranks each algorithm for many hosts.
 */
bool speed_run(int size, size_t bytes);

#endif
