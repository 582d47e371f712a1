/* Finds the CPU time that the process's cgroups allow it, such as a container's limit. */
#ifndef RUNTIME_CPU_QUOTA_H
#define RUNTIME_CPU_QUOTA_H

#include <stdint.h>

#define CPU_QUOTA_NONE INT64_MAX

/* Returns the lowest quota of the process's cgroup (version 1 or 2) and its ancestors, in
 * thousandths of a core. `root` is a prefix for /proc and /sys, and is "" outside tests. */
int64_t cpu_quota(const char *root);

#endif
