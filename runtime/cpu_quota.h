/* The CPU time that a process's control groups allow it, as a container's limit sets it. */
#ifndef RUNTIME_CPU_QUOTA_H
#define RUNTIME_CPU_QUOTA_H

#include <stdint.h>

#define CPU_QUOTA_NONE INT64_MAX

/* In thousandths of a core: the least over its cgroup and all above it, in version 1 or 2. `root`
 * is put before /proc and /sys, and is "" outside tests. */
int64_t cpu_quota(const char *root);

#endif
