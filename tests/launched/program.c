/* A rank for a real launcher. Each argument is a step:
 *
 *	init	 joins with tutti_init(NULL), exchanges numbers, prints a line, and leaves
 *	mpi	 MPI_Init; MPI must still work when the steps are over
 *	halves	 like init, in a world made from the even or the odd ranks of MPI's
 *	exit	 ends the program, which has not called MPI_Init
 */
#include <tutti/tutti.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	RANKS_MAX = 64
};

static void check(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "launched: %s\n", problem);
	exit(EXIT_FAILURE);
}

/* Every rank sends to every other, so that all their addresses are put to use. */
static void use_world(const tutti_config *config)
{
	int32_t out[RANKS_MAX], in[RANKS_MAX];
	tutti_group *world;
	tutti_status status = tutti_init(config, &world);

	check(status == TUTTI_OK, tutti_last_error());

	int rank = tutti_rank(world), size = tutti_size(world);
	check(size <= RANKS_MAX, "too many ranks");
	for (int peer = 0; peer < size; peer++)
		out[peer] = rank * size + peer;
	status = tutti_await(tutti_alltoall(world, out, in, 1, TUTTI_I32, NULL));
	check(status == TUTTI_OK, tutti_last_error());
	for (int peer = 0; peer < size; peer++)
		check(in[peer] == peer * size + rank, "wrong data");
	printf("rank %d of %d\n", rank, size);
	fflush(stdout);
	check(tutti_finalize(world) == TUTTI_OK, "tutti_finalize has failed");
}

#ifdef WITH_MPI
#include <mpi.h>

static int broadcast(void *bytes, size_t size, void *comm)
{
	return MPI_Bcast(bytes, (int)size, MPI_BYTE, 0, *(MPI_Comm *)comm);
}

static void use_half(void)
{
	MPI_Comm half;
	int rank, size;

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
	MPI_Comm_rank(half, &rank);
	MPI_Comm_size(half, &size);
	use_world(TUTTI_CONFIG(.rank = rank, .world_size = size, .broadcast = broadcast,
			       .broadcast_arg = &half));
	MPI_Comm_free(&half);
}
#endif

int main(int count, char **steps)
{
	for (int i = 1; i < count; i++) {
		if (strcmp(steps[i], "init") == 0)
			use_world(NULL);
#ifdef WITH_MPI
		else if (strcmp(steps[i], "mpi") == 0)
			MPI_Init(NULL, NULL);
		else if (strcmp(steps[i], "halves") == 0)
			use_half();
		else if (strcmp(steps[i], "exit") == 0)
			return EXIT_SUCCESS;
#endif
		else
			check(false, "unknown step");
	}
#ifdef WITH_MPI
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
#endif
	return EXIT_SUCCESS;
}
