/* compressed BYTES ITERATIONS FILE times a sum of normally distributed floats: plain, as bf16 and
 * as int8, by turns. For each, rank 0 writes a line with the median milliseconds on the slowest
 * rank and the relative RMS error. It is one rank of a job, and hosts.py runs it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tutti/tutti.h>

enum {
	MODES = TUTTI_COMPRESSION_INT8 - TUTTI_COMPRESSION_NONE + 1,
	ITERATIONS_MAX = 1000,
};

static tutti_group *world;

static void check(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "compressed: %s\n", problem);
	exit(EXIT_FAILURE);
}

static void await(tutti_future *future)
{
	check(tutti_await(future) == TUTTI_OK, tutti_last_error());
}

static double time_sum(const float *in, float *out, size_t count, tutti_compression compression)
{
	struct timespec start, end;

	await(tutti_barrier(world, NULL));
	clock_gettime(CLOCK_MONOTONIC, &start);
	await(tutti_allreduce(world, in, out, count, TUTTI_F32, TUTTI_SUM,
			      TUTTI_OPTIONS(.compression = compression)));
	clock_gettime(CLOCK_MONOTONIC, &end);

	double ms = 1e3 * difftime(end.tv_sec, start.tv_sec) +
		    (double)(end.tv_nsec - start.tv_nsec) / 1e6;
	await(tutti_allreduce(world, &ms, &ms, 1, TUTTI_F64, TUTTI_MAX, NULL));
	return ms;
}

static double relative_error(const float *got, const float *plain, size_t count)
{
	double errors = 0, sums = 0;

	for (size_t i = 0; i < count; i++) {
		errors += pow(got[i] - plain[i], 2);
		sums += pow(plain[i], 2);
	}
	return sqrt(errors / sums);
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
	static double times[MODES][1 + ITERATIONS_MAX]; /* the first is a warm-up */

	check(argc == 4, "the arguments are BYTES ITERATIONS FILE");

	size_t count = strtoul(argv[1], NULL, 10) / sizeof(float);
	size_t iterations = strtoul(argv[2], NULL, 10);
	check(count && iterations && iterations <= ITERATIONS_MAX, "a number is out of range");
	check(tutti_init(NULL, &world) == TUTTI_OK, tutti_last_error());

	float *in = calloc(count, (1 + MODES) * sizeof(float)), *out = in + count;
	FILE *results = fopen(tutti_rank(world) == 0 ? argv[3] : "/dev/null", "w");
	check(in && results, "there is no memory, or the file cannot be written");
	srand48(tutti_rank(world));
	for (size_t i = 0; i < count; i++)
		in[i] = sqrtf(-2 * logf((float)(1 - drand48()))) *
			cosf((float)(2 * M_PI * drand48()));
	for (size_t i = 0; i <= iterations; i++)
		for (size_t mode = 0; mode < MODES; mode++)
			times[mode][i] = time_sum(in, out + mode * count, count,
						  TUTTI_COMPRESSION_NONE + mode);
	for (size_t mode = 0; mode < MODES; mode++) {
		qsort(times[mode] + 1, iterations, sizeof(double), ascending);
		fprintf(results, "%.3f %g\n", times[mode][1 + iterations / 2],
			relative_error(out + mode * count, out, count));
	}
	check(fclose(results) == 0, "the file cannot be written");
	free(in);
	return tutti_finalize(world);
}
