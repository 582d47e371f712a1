/* Counts the traffic of an allreduce between the caches and NUMA nodes of one host. */
#ifndef TESTS_SIM_TRAFFIC_H
#define TESTS_SIM_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>

/* `size` is a multiple of 16. False if the default algorithm moves more than it needs to. */
bool traffic_run(int size, size_t bytes);

#endif
