/* Measures for how long one dispatch keeps an event loop from its other work, without a budget and
 * with several: tutti run -n 2 stall. Rank 0 prints the 99th percentile and the longest of its
 * dispatches, in microseconds of its thread's CPU time, which leaves out other processes. */
#include <tutti/tutti.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT (64 << 20) /* floats in the large allreduce */
#define BURST 1024       /* small allreduces, each with a callback */
#define CALLBACK_NS 50000
#define ROUNDS 3
#define SAMPLES_MAX (1 << 20)
#define NO_BUDGET (-1)

static tutti_group *world;
static float *values;
static int64_t stalls[SAMPLES_MAX];

static int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void check(tutti_status status)
{
	if (status == TUTTI_OK)
		return;
	fprintf(stderr, "stall: %s\n", tutti_last_error());
	exit(EXIT_FAILURE);
}

static void on_sum(tutti_future *sum, void *unused)
{
	(void)unused;
	check(tutti_await(sum));
	for (int64_t end = now_ns(CLOCK_MONOTONIC) + CALLBACK_NS; now_ns(CLOCK_MONOTONIC) < end;)
		continue;
}

static void post(size_t operations, size_t count)
{
	for (float *at = values; at < values + operations * count; at += count)
		check(tutti_on_done(
			tutti_allreduce(world, at, at, count, TUTTI_F32, TUTTI_SUM, NULL), on_sum,
			NULL));
}

static int by_value(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static void measure(const char *load, size_t operations, size_t count, int budget_us)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	struct pollfd ready = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};
	int64_t began = now_ns(CLOCK_MONOTONIC);
	size_t samples = 0;

	for (int round = 0; round < ROUNDS; round++) {
		for (post(operations, count); tutti_runtime_busy(runtime);) {
			poll(&ready, 1, -1);

			int64_t before = now_ns(CLOCK_THREAD_CPUTIME_ID);
			if (budget_us == NO_BUDGET)
				tutti_runtime_dispatch(runtime);
			else
				tutti_runtime_dispatch_for(runtime, budget_us);
			if (samples < SAMPLES_MAX)
				stalls[samples++] =
					(now_ns(CLOCK_THREAD_CPUTIME_ID) - before) / 1000;
		}
	}

	int64_t round_ms = (now_ns(CLOCK_MONOTONIC) - began) / ROUNDS / 1000000;
	char budget[16] = "none";
	if (budget_us != NO_BUDGET)
		snprintf(budget, sizeof(budget), "%d us", budget_us);
	qsort(stalls, samples, sizeof(*stalls), by_value);
	if (tutti_rank(world) == 0 && samples)
		printf("%-9s budget %-7s 99%%: %5lld us  longest: %5lld us  all of it: %4lld ms\n",
		       load, budget, (long long)stalls[samples * 99 / 100],
		       (long long)stalls[samples - 1], (long long)round_ms);
}

int main(void)
{
	static const int budgets[] = {NO_BUDGET, TUTTI_ADAPTER_BUDGET_US, 0};

	values = malloc(COUNT * sizeof(*values));
	if (!values)
		return EXIT_FAILURE;
	memset(values, 0, COUNT * sizeof(*values));
	check(tutti_init(NULL, &world));
	check(tutti_await(
		tutti_allreduce(world, values, values, COUNT, TUTTI_F32, TUTTI_SUM, NULL)));
	for (size_t i = 0; i < sizeof(budgets) / sizeof(*budgets); i++)
		measure("256 MiB", 1, COUNT, budgets[i]);
	for (size_t i = 0; i < sizeof(budgets) / sizeof(*budgets); i++)
		measure("callbacks", BURST, 1, budgets[i]);
	check(tutti_finalize(world));
	free(values);
}
