/* Divides the CPUs that the launcher may use among the ranks. */
#include "tools/run/run.h"

#include "tools/number.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns the first number in one of a CPU's topology files, or `fallback`. */
static int topology(int cpu, const char *name, int fallback)
{
	char path[96], text[32];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return fallback;

	const char *line = fgets(text, sizeof(text), file);
	uint64_t number;
	fclose(file);
	return line && scan_number(&line, INT_MAX, &number) ? (int)number : fallback;
}

static int by_place(const void *left, const void *right)
{
	const struct cpu *a = left, *b = right;

	if (a->package != b->package)
		return a->package - b->package;
	return a->core != b->core ? a->core - b->core : a->number - b->number;
}

void cpus_find(struct cpus *cpus)
{
	cpu_set_t allowed;

	cpus->count = 0;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;
	for (int number = 0; number < CPU_SETSIZE; number++)
		if (CPU_ISSET(number, &allowed))
			cpus->at[cpus->count++] = (struct cpu){
				.number = number,
				.package = topology(number, "physical_package_id", 0),
				.core = topology(number, "thread_siblings_list", number),
			};
	qsort(cpus->at, (size_t)cpus->count, sizeof(cpus->at[0]), by_place);
}

static bool begins_core(const struct cpus *cpus, int index)
{
	return index == 0 || cpus->at[index].core != cpus->at[index - 1].core;
}

bool cpus_share(const struct cpus *cpus, int rank, int size, cpu_set_t *share)
{
	int cores = 0;

	for (int i = 0; i < cpus->count; i++)
		cores += begins_core(cpus, i);

	/* Leftover units go between the shares, so that the shares spread over the machine. */
	bool whole_cores = cores >= size;
	int units = whole_cores ? cores : cpus->count;
	int first = rank * units / size, end = first + units / size;

	CPU_ZERO(share);
	for (int i = 0, unit = -1; i < cpus->count; i++) {
		unit += !whole_cores || begins_core(cpus, i);
		if (unit >= first && unit < end)
			CPU_SET(cpus->at[i].number, share);
	}
	return units >= size;
}
