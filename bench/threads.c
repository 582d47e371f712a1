/* threads BYTES... measures how the throughput of allreduce grows when each rank runs two threads,
 * on a group each, in place of one. Every thread needs a core: `tutti run -n 2` needs four. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tutti/tutti.h>

enum {
	THREADS = 2,
	ROUNDS = 9,
	ROUND_BYTES = 256 << 20
};

struct worker {
	tutti_group *group;
	float *in, *out;
	size_t count;
	pthread_t thread;
};

static void check(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "threads: %s\n", problem);
	exit(EXIT_FAILURE);
}

static void await(tutti_future *future)
{
	check(tutti_await(future) == TUTTI_OK, tutti_last_error());
}

static double now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t calls_for(size_t count)
{
	return ROUND_BYTES / (count * sizeof(float) + 4096) + 1;
}

static void *work(void *arg)
{
	const struct worker *self = arg;

	for (size_t call = 0; call < calls_for(self->count); call++)
		await(tutti_allreduce(self->group, self->in, self->out, self->count, TUTTI_F32,
				      TUTTI_SUM, NULL));
	return NULL;
}

/* Returns the bytes per second of all the threads of this rank together. */
static double throughput(tutti_group *world, struct worker *workers, int threads)
{
	size_t count = workers[0].count;

	for (int i = 0; i < threads; i++)
		for (size_t at = 0; at < count; at++) {
			workers[i].in[at] = (float)(at % 1000);
			workers[i].out[at] = -1;
		}
	await(tutti_barrier(world, NULL));

	double start = now();
	for (int i = 0; i < threads; i++)
		check(!pthread_create(&workers[i].thread, NULL, work, &workers[i]), "no thread");
	for (int i = 0; i < threads; i++)
		pthread_join(workers[i].thread, NULL);

	double seconds = now() - start;
	for (int i = 0; i < threads; i++)
		for (size_t at = 0; at < count; at++)
			check(workers[i].out[at] == workers[i].in[at] * (float)tutti_size(world),
			      "a sum is wrong");
	return (double)(threads * calls_for(count) * count * sizeof(float)) / seconds;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static void compare(tutti_group *world, struct worker *workers, size_t count)
{
	double rates[THREADS][ROUNDS];

	for (int i = 0; i < THREADS; i++) {
		workers[i].count = count;
		workers[i].in = malloc(2 * count * sizeof(float));
		check(workers[i].in, "out of memory");
		workers[i].out = workers[i].in + count;
	}
	for (int round = 0; round < ROUNDS; round++)
		for (int i = 0; i < THREADS; i++)
			rates[i][round] = throughput(world, workers, i + 1);
	for (int i = 0; i < THREADS; i++) {
		qsort(rates[i], ROUNDS, sizeof(double), ascending);
		free(workers[i].in);
	}
	if (tutti_rank(world) == 0)
		printf("%zu bytes: one thread %.2f GB/s, two threads %.2f GB/s, ratio %.2f\n",
		       count * sizeof(float), rates[0][ROUNDS / 2] / 1e9,
		       rates[1][ROUNDS / 2] / 1e9, rates[1][ROUNDS / 2] / rates[0][ROUNDS / 2]);
}

int main(int argc, char **argv)
{
	struct worker workers[THREADS];
	tutti_group *world;

	check(argc > 1, "usage: tutti run -n RANKS threads BYTES...");
	check(tutti_init(NULL, &world) == TUTTI_OK, tutti_last_error());
	for (int i = 0; i < THREADS; i++)
		await(tutti_group_split(world, 0, 0, &workers[i].group, NULL));
	for (int i = 1; i < argc; i++) {
		char *end;
		size_t bytes = strtoul(argv[i], &end, 10);

		check(!*end && bytes >= sizeof(float) && bytes <= ROUND_BYTES,
		      "BYTES must be a number from 4 to 268435456");
		compare(world, workers, bytes / sizeof(float));
	}
	return tutti_finalize(world);
}
