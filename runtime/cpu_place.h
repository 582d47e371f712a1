/* Where on its host a thread may run, from its affinity and sysfs. */
#ifndef RUNTIME_CPU_PLACE_H
#define RUNTIME_CPU_PLACE_H

#include <stdint.h>

/* It travels in a rank's endpoint. All zero means that nothing is known. */
struct cpu_place {
	uint16_t first, count; /* the lowest allowed CPU, and how many are allowed */
	uint16_t cache; /* 1 + the lowest CPU of the last-level cache that they all share, or 0 */
	uint16_t node;  /* 1 + the NUMA node that they all belong to, or 0 */
};

/* For the calling thread. `root` is "", except in tests. */
struct cpu_place cpu_place_find(const char *root);

#endif
