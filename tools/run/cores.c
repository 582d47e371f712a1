/* Divides the CPUs that the launcher may use among the ranks. */
#include "tools/run/run.h"

#include "tools/number.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the first number in one of a CPU's topology files, or `fallback`. */
static int topology(int cpu, const char *name, int fallback)
{
	char path[96], text[32];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/%s", cpu, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return fallback;

	const char *line = fgets(text, sizeof(text), file);
	uint64_t number;
	fclose(file);
	return line && scan_number(&line, INT_MAX, &number) ? (int)number : fallback;
}

/* A CPU's folder has a link that is named after its node. */
static int node_of(int cpu)
{
	char pattern[96];
	uint64_t node = 0;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/sys/devices/system/cpu/cpu%d/node[0-9]*", cpu);
	if (glob(pattern, 0, NULL, &found) == 0)
		scan_number(&(const char *){strrchr(found.gl_pathv[0], 'e') + 1}, INT_MAX, &node);
	globfree(&found);
	return (int)node;
}

static int by_place(const void *left, const void *right)
{
	const struct cpu *a = left, *b = right;

	if (a->node != b->node)
		return a->node - b->node;
	if (a->cache != b->cache)
		return a->cache - b->cache;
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
				.node = node_of(number),
				.cache =
					topology(number, "cache/index3/shared_cpu_list",
						 topology(number, "topology/package_cpus_list", 0)),
				.core = topology(number, "topology/thread_siblings_list", number),
			};
	qsort(cpus->at, (size_t)cpus->count, sizeof(cpus->at[0]), by_place);
}

static bool begins_core(const struct cpus *cpus, int index)
{
	return index == 0 || cpus->at[index].core != cpus->at[index - 1].core;
}

/* Some units, which are cores or hardware threads, and the ranks that share them. */
struct division {
	int first_unit, units;
	int first_rank, ranks;
};

/* The first rank whose even share starts at `unit` or later. */
static int rank_from(struct division all, int unit)
{
	return all.first_rank + ((unit - all.first_unit) * all.ranks + all.units - 1) / all.units;
}

/* Narrows a division to the node or cache in which the rank's even share starts, unless some other
 * would be left without a rank. `domain` has that node or cache for each unit. */
static struct division narrow(struct division all, const int *domain, int rank)
{
	struct division own = all;

	for (int first = all.first_unit, end = first; first < all.first_unit + all.units;
	     first = end) {
		while (end < all.first_unit + all.units && domain[end] == domain[first])
			end++;

		int from = rank_from(all, first), to = rank_from(all, end);
		if (from == to)
			return all;
		if (from <= rank && rank < to)
			own = (struct division){first, end - first, from, to - from};
	}
	return own;
}

bool cpus_share(const struct cpus *cpus, int rank, int size, cpu_set_t *share)
{
	int cores = 0, unit_of[CPU_SETSIZE], nodes[CPU_SETSIZE], caches[CPU_SETSIZE];
	struct division own = {.ranks = size};

	for (int i = 0; i < cpus->count; i++)
		cores += begins_core(cpus, i);
	for (int i = 0; i < cpus->count; i++) {
		own.units += i == 0 || cores < size || begins_core(cpus, i);
		unit_of[i] = own.units - 1;
		nodes[unit_of[i]] = cpus->at[i].node;
		caches[unit_of[i]] = cpus->at[i].cache;
	}
	CPU_ZERO(share);
	if (own.units < size)
		return false;
	own = narrow(narrow(own, nodes, rank), caches, rank);

	/* Leftover units go between the shares, so that the shares spread over the machine. */
	int first = own.first_unit + (rank - own.first_rank) * own.units / own.ranks;
	for (int i = 0; i < cpus->count; i++)
		if (unit_of[i] >= first && unit_of[i] < first + own.units / own.ranks)
			CPU_SET(cpus->at[i].number, share);
	return true;
}
