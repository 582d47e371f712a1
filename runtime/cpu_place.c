/* Compares a thread's affinity with the lists of CPUs in sysfs. */
#include "runtime/cpu_place.h"

#include "runtime/base/error.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* If the file's list, such as "0-7,64-71", has all of `allowed`, returns 1 + its first CPU. */
static uint16_t first_if_covers(const char *path, const cpu_set_t *allowed)
{
	char list[4096] = "", *at = list;
	int fd = open(path, O_RDONLY | O_CLOEXEC), covered = 0;

	if (fd < 0)
		return 0;

	bool was_read = read(fd, list, sizeof(list) - 1) > 0;
	close(fd);
	do {
		unsigned long first = strtoul(at, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (; first <= last && first < CPU_SETSIZE; first++)
			covered += CPU_ISSET(first, allowed) != 0;
	} while (*at++ == ',');
	return was_read && covered == CPU_COUNT(allowed) ? (uint16_t)(1 + strtoul(list, NULL, 10))
							 : 0;
}

struct cpu_place cpu_place_find(const char *root)
{
	struct cpu_place place = {0};
	char path[PATH_MAX];
	unsigned cpu, node;
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0 || getcpu(&cpu, &node) < 0)
		return place;
	place.count = (uint16_t)CPU_COUNT(&allowed);
	while (!CPU_ISSET(place.first, &allowed))
		place.first++;
	snprintf(path, sizeof(path), "%s/sys/devices/system/cpu/cpu%u/cache/index3/shared_cpu_list",
		 root, cpu);
	place.cache = first_if_covers(path, &allowed);
	snprintf(path, sizeof(path), "%s/sys/devices/system/node/node%u/cpulist", root, node);
	place.node = first_if_covers(path, &allowed) ? (uint16_t)(1 + node) : 0;
	return place;
}
