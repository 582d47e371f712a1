/* CPU quotas and the places of CPUs, read from folders that are laid out like /proc and /sys. */
#include "runtime/cpu_quota.h"

#include "diag/trace_file.h"
#include "runtime/cpu_place.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char root[] = "/tmp/tutti-quota-XXXXXX";

static void make_root(void)
{
	cr_assert(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static void remove_root(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(cpu_quota, .init = make_root, .fini = remove_root, .timeout = 60);

static void put(const char *folder, const char *name, const char *text)
{
	char path[256];
	int length = snprintf(path, sizeof(path), "%s%s", root, folder);

	cr_assert_eq(trace_directory_make(path), 0);
	snprintf(path + length, sizeof(path) - (size_t)length, "/%s", name);

	FILE *file = fopen(path, "we");
	cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(cpu_quota, version_2_gives_the_least_of_nested_groups)
{
	cr_assert_eq(cpu_quota(root), CPU_QUOTA_NONE);
	put("/proc/self", "cgroup", "0::/pods/job/task\n");
	put("/sys/fs/cgroup/pods/job/task", "cpu.max", "max 100000\n");
	put("/sys/fs/cgroup/pods/other", "cpu.max", "1000 100000\n");
	cr_assert_eq(cpu_quota(root), CPU_QUOTA_NONE);
	put("/sys/fs/cgroup/pods/job", "cpu.max", "400000 100000\n");
	put("/sys/fs/cgroup/pods", "cpu.max", "75000 50000\n");
	cr_assert_eq(cpu_quota(root), 1500);
	put("/proc/self", "cgroup", "0::/\n");
	put("/sys/fs/cgroup", "cpu.max", "50000 100000\n");
	cr_assert_eq(cpu_quota(root), 500);
}

Test(cpu_quota, version_1_is_found_where_only_a_subtree_is_mounted)
{
	put("/proc/self", "cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/a1/inner\n0::/docker/a1\n");
	put("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
	put("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", "100000\n");
	cr_assert_eq(cpu_quota(root), CPU_QUOTA_NONE);
	put("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "300000\n");
	cr_assert_eq(cpu_quota(root), 3000);
	put("/sys/fs/cgroup/cpu/inner", "cpu.cfs_quota_us", "20000\n");
	put("/sys/fs/cgroup/cpu/inner", "cpu.cfs_period_us", "10000\n");
	cr_assert_eq(cpu_quota(root), 2000);
	put("/sys/fs/cgroup/cpu/inner", "cpu.cfs_period_us", "0\n");
	cr_assert_eq(cpu_quota(root), 3000);
}

Test(cpu_quota, a_cache_or_a_node_counts_only_if_it_has_every_allowed_cpu)
{
	char cache[96], node[96], list[32];
	unsigned cpu, number;
	cpu_set_t one;

	cr_assert_eq(getcpu(&cpu, &number), 0);
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	cr_assert_eq(getcpu(&cpu, &number), 0);

	struct cpu_place place = cpu_place_find(root);
	cr_assert(place.first == cpu && place.count == 1 && !place.cache && !place.node);

	snprintf(cache, sizeof(cache), "/sys/devices/system/cpu/cpu%u/cache/index3", cpu);
	snprintf(node, sizeof(node), "/sys/devices/system/node/node%u", number);
	snprintf(list, sizeof(list), "%u-%u,1000-1001\n", cpu, cpu + 3);
	put(cache, "shared_cpu_list", list);
	put(node, "cpulist", "0-1023\n");
	place = cpu_place_find(root);
	cr_assert(place.cache == 1 + cpu && place.node == 1 + number);

	snprintf(list, sizeof(list), "%u,%u-%u\n", cpu + 1, cpu + 5, cpu + 6);
	put(node, "cpulist", list);
	cr_assert_eq(cpu_place_find(root).node, 0);
}
