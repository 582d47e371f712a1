/* Which CPUs each rank gets, on imagined machines and on this one. */
#include "tests/tools/run_shell.h"
#include "tools/run/run.h"

#include <stdio.h>

TestSuite(run_cores, .fini = shell_clean, .timeout = 60);

/* Numbered as on x86: the first threads of all cores, and then the second ones. */
static const char *shares_by(int cores, int threads, int per_cache, int per_node, int size)
{
	static struct cpus cpus;
	static char text[256];
	FILE *out = fmemopen(text, sizeof(text), "w");
	cpu_set_t share;

	cpus.count = cores * threads;
	for (int i = 0; i < cpus.count; i++)
		cpus.at[i] = (struct cpu){.number = i % threads * cores + i / threads,
					  .node = i / threads / per_node,
					  .cache = i / threads / per_cache,
					  .core = i / threads};
	for (int rank = 0; rank < size; rank++) {
		bool bound = cpus_share(&cpus, rank, size, &share);

		for (int number = 0; bound && number < cpus.count; number++)
			if (CPU_ISSET(number, &share))
				fprintf(out, "%d", number);
		fputs(bound ? " " : "-", out);
	}
	fclose(out);
	return text;
}

static const char *shares(int cores, int threads, int size)
{
	return shares_by(cores, threads, cores, cores, size);
}

Test(run_cores, a_share_stays_within_a_node_and_a_cache_if_each_gets_a_rank)
{
	cr_assert_str_eq(shares_by(8, 1, 4, 4, 3), "01 23 4567 ");
	cr_assert_str_eq(shares_by(8, 1, 2, 4, 2), "0123 4567 ");
	cr_assert_str_eq(shares_by(9, 1, 3, 9, 4), "0 1 345 678 ");
	cr_assert_str_eq(shares_by(8, 1, 2, 4, 8), "0 1 2 3 4 5 6 7 ");
	cr_assert_str_eq(shares_by(8, 1, 2, 4, 1), "01234567 ");
}

Test(run_cores, ranks_get_equal_shares_of_whole_cores)
{
	cr_assert_str_eq(shares(4, 2, 2), "0145 2367 ");
	cr_assert_str_eq(shares(4, 2, 3), "04 15 26 ");
	cr_assert_str_eq(shares(4, 2, 4), "04 15 26 37 ");
	cr_assert_str_eq(shares(8, 1, 3), "01 23 56 ");
}

Test(run_cores, more_ranks_than_cores_get_threads_of_all_cores)
{
	cr_assert_str_eq(shares(4, 2, 5), "0 4 5 2 3 ");
	cr_assert_str_eq(shares(4, 2, 8), "0 4 1 5 2 6 3 7 ");
}

Test(run_cores, too_many_ranks_are_not_bound)
{
	cr_assert_str_eq(shares(2, 2, 5), "-----");
	cr_assert_str_eq(shares(0, 1, 2), "--");
}

static const char *allowed(const char *options)
{
	char line[128];

	snprintf(line, sizeof(line), "tutti run -p %s sh -c \"$SCRIPT\" | sort", options);
	return shell_run(line, "grep Cpus_allowed_list /proc/self/status | cut -f 2")->out;
}

Test(run_cores, binds_real_ranks_within_its_own_mask)
{
	static struct cpus cpus;
	cpu_set_t two;
	char both[32], want[128];

	cpus_find(&cpus);
	if (cpus.count < 2)
		cr_skip_test("binding needs two CPUs");

	int a = cpus.at[cpus.count - 2].number, b = cpus.at[cpus.count - 1].number;
	int low = a < b ? a : b, high = a < b ? b : a;
	snprintf(both, sizeof(both), "%d%c%d", low, high == low + 1 ? '-' : ',', high);
	CPU_ZERO(&two);
	CPU_SET(a, &two);
	CPU_SET(b, &two);
	cr_assert_eq(sched_setaffinity(0, sizeof(two), &two), 0);

	snprintf(want, sizeof(want), "[0] %d\n[1] %d\n", a, b);
	cr_assert_str_eq(allowed("-n 2"), want);
	snprintf(want, sizeof(want), "[0] %s\n[1] %s\n", both, both);
	cr_assert_str_eq(allowed("-n 2 --no-bind"), want);
	snprintf(want, sizeof(want), "[0] %s\n[1] %s\n[2] %s\n", both, both, both);
	cr_assert_str_eq(allowed("-n 3"), want);

	CPU_CLR(a, &two);
	cr_assert_eq(sched_setaffinity(0, sizeof(two), &two), 0);
	snprintf(want, sizeof(want), "[0] %d\n[1] %d\n", b, b);
	cr_assert_str_eq(allowed("-n 2"), want);
}
