/* The manual's fragments that need MPI, for tests/docs/programs.c. Both make a world of every other
 * rank. */
#include <mpi.h>
#include <stdio.h>
#include <tutti/tutti.h>

#include "mpi_broadcast.inc"

static void report(tutti_status status, tutti_group *world)
{
	int count = 1;

	if (status != TUTTI_OK ||
	    tutti_await(tutti_allreduce(world, &count, &count, 1, TUTTI_I32, TUTTI_SUM, NULL))) {
		fprintf(stderr, "%s\n", tutti_last_error());
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	printf("rank %d of %d\n", tutti_rank(world), count);
	fflush(stdout);
	tutti_finalize(world);
}

static int rank_in_job(void)
{
	int rank;

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	return rank;
}

int main(int argc, char **argv)
{
	tutti_group *world;
	tutti_status status;
	MPI_Comm comm;
	int provided, rank, size;

/* They are read once the fragment has started MPI. */
#define color (rank_in_job() % 2)
#define key rank_in_job()
#include "over_mpi.inc"
	report(status, world);
#include "from_communicator.inc"
	report(status, world);
	MPI_Comm_free(&comm);
	return MPI_Finalize();
}
