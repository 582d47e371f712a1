/* overtake BYTES DELAY_MS ITERATIONS FILE times an allreduce of 8 bytes that is posted some time
 * after a large one. Rank 0 writes each iteration's milliseconds on the slowest rank to the file.
 * It is one rank of Tutti, or with -DWITH_MPI one of an MPI. hosts.py runs it. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int rank, size;

static void check(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "overtake: %s\n", problem);
	exit(EXIT_FAILURE);
}

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#ifdef WITH_MPI
#include <mpi.h>

typedef MPI_Request request;

static void join(void)
{
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static void leave(void)
{
	MPI_Finalize();
}

static request post_max(double *values, size_t count)
{
	request posted;

	MPI_Iallreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD,
		       &posted);
	return posted;
}

static void drive(request *pending, long ms)
{
	int done;

	for (double end = now_ms() + (double)ms; now_ms() < end;)
		MPI_Test(pending, &done, MPI_STATUS_IGNORE);
}

static void await(request pending)
{
	MPI_Wait(&pending, MPI_STATUS_IGNORE);
}
#else
#include <tutti/tutti.h>

typedef tutti_future *request;

static tutti_group *world;

static void join(void)
{
	check(tutti_init(NULL, &world) == TUTTI_OK, tutti_last_error());
	rank = tutti_rank(world);
	size = tutti_size(world);
}

static void leave(void)
{
	tutti_finalize(world);
}

static request post_max(double *values, size_t count)
{
	return tutti_allreduce(world, values, values, count, TUTTI_F64, TUTTI_MAX, NULL);
}

static void drive(request *pending, long ms)
{
	tutti_wait(*pending, ms);
}

static void await(request pending)
{
	check(tutti_await(pending) == TUTTI_OK, tutti_last_error());
}
#endif

static double time_the_small_one(double *values, size_t count, long delay_ms)
{
	double small = rank, barrier = 0;

	for (size_t i = 0; i < count; i++)
		values[i] = rank;
	await(post_max(&barrier, 1));

	request large = post_max(values, count);
	drive(&large, delay_ms);

	double start = now_ms();
	await(post_max(&small, 1));

	double elapsed = now_ms() - start;
	await(large);
	await(post_max(&elapsed, 1));
	check(small == size - 1, "the small result is wrong");
	for (size_t i = 0; i < count; i++)
		check(values[i] == size - 1, "the large result is wrong");
	return elapsed;
}

int main(int argc, char **argv)
{
	check(argc == 5, "the arguments are BYTES DELAY_MS ITERATIONS FILE");

	size_t count = strtoul(argv[1], NULL, 10) / sizeof(double);
	long delay_ms = strtol(argv[2], NULL, 10), iterations = strtol(argv[3], NULL, 10);
	double *values = calloc(count, sizeof(*values));

	join();

	FILE *results = fopen(rank == 0 ? argv[4] : "/dev/null", "w");
	check(values && results, "there is no memory, or the file cannot be written");
	for (long i = 0; i < iterations; i++)
		fprintf(results, "%.3f\n", time_the_small_one(values, count, delay_ms));
	check(fclose(results) == 0, "the file cannot be written");
	free(values);
	leave();
	return EXIT_SUCCESS;
}
