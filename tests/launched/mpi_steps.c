/* A rank for tests/net/mpi.c, to be run with TUTTI_TRANSPORT=mpi. Each argument is a step in the
 * table at the end. Those that call MPI are there only in the builds that link one. */
#include "tests/rank.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	LARGE = 8 << 20 /* bytes: more than MPI sends unasked, and than a link has in flight */
};

static char large[LARGE];

static void check(tutti_status got, tutti_status want, const char *part)
{
	if (got == want && (want == TUTTI_OK || strstr(tutti_last_error(), part)))
		return;
	fprintf(stderr, "mpi_steps: '%s', not '%s': %s\n", tutti_status_name(got),
		tutti_status_name(want), tutti_last_error());
	exit(EXIT_FAILURE);
}

static void await(tutti_future *future)
{
	check(tutti_await(future), TUTTI_OK, "");
}

static tutti_group *join(const tutti_config *config)
{
	tutti_group *world;

	check(tutti_init(config, &world), TUTTI_OK, "");
	return world;
}

static void sum(tutti_group *group)
{
	int32_t x = tutti_rank(group), size = tutti_size(group);
	tutti_link_counters link = {.size = sizeof(link)};

	await(tutti_allreduce(group, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_EQ(x, size * (size - 1) / 2);
	tutti_link_counters_read(group, (tutti_rank(group) + 1) % size, &link);
	CHECK(size == 1 || strcmp(link.transport, "mpi") == 0);
}

static void report(tutti_group *group)
{
	sum(group);
	printf("rank %d of %d\n", tutti_rank(group), tutti_size(group));
	fflush(stdout);
}

static void live(const tutti_config *config)
{
	tutti_group *world = join(config);

	report(world);
	tutti_finalize(world);
}

static void init(void)
{
	live(NULL);
}

static void bulk(void)
{
	tutti_group *world = join(NULL);

	for (size_t bytes = 64 << 10; bytes <= LARGE; bytes *= 4) {
		memset(large, 1, bytes);
		await(tutti_allreduce(world, large, large, bytes, TUTTI_U8, TUTTI_SUM, NULL));
		CHECK(large[0] == tutti_size(world) && memcmp(large, large + 1, bytes - 1) == 0);
	}
	report(world);
	tutti_finalize(world);
}

/* In full, more worlds than MPICH has communicators. */
static void many(void)
{
	for (int i = 0; i < (full_run() ? 2500 : 20); i++) {
		tutti_group *world = join(NULL);

		sum(world);
		tutti_finalize(world);
	}
}

static void twins(void)
{
	tutti_group *first = join(NULL), *second = join(NULL);
	int next = (tutti_rank(first) + 1) % tutti_size(first), got = -1;
	tutti_future *never = tutti_recv(first, &got, 1, TUTTI_I32, TUTTI_ANY_SOURCE, 0, NULL);

	await(tutti_send(second, &next, 1, TUTTI_I32, next, 0, NULL));
	await(tutti_recv(second, &got, 1, TUTTI_I32, TUTTI_ANY_SOURCE, 0, NULL));
	CHECK(got == tutti_rank(second) && tutti_test(never) == TUTTI_PENDING);
	report(first);
	report(second);
	tutti_release(never);
	tutti_finalize(first);
	tutti_finalize(second);
}

/* Rank 0 leaves with frames on their way to it, which the next world must not see. */
static void litter(void)
{
	tutti_group *world = join(TUTTI_CONFIG(.progress = TUTTI_PROGRESS_CALLER));
	bool sends = tutti_rank(world) != 0;

	for (size_t at = 0; sends && at < LARGE; at += 32 << 10)
		tutti_release(tutti_send(world, large + at, 32 << 10, TUTTI_U8, 0, 0, NULL));
	tutti_finalize(world);
}

/* The last rank exits with its world open. */
static void leave_with(int status)
{
	tutti_group *world = join(NULL), *rest;
	int last = tutti_size(world) - 1;

	if (tutti_rank(world) == last)
		exit(status);
	check(tutti_await(tutti_recv(world, NULL, 0, TUTTI_U8, last, 0, NULL)), TUTTI_PEER_LOST,
	      "exited without finalizing");
	await(tutti_group_shrink(world, &rest, NULL));
	report(rest);
	tutti_finalize(world);
}

static void vanish(void)
{
	leave_with(0);
}

/* Every rank exits while its progress thread is likely to be inside MPI. Any moment must do. */
static void bolt(void)
{
	tutti_group *world = join(NULL);

	report(world);
	for (int i = 0; i < 100; i++)
		tutti_release(tutti_broadcast(world, large, LARGE, TUTTI_U8, 0, NULL));
	usleep(20000);
	exit(0);
}

static void fail(void)
{
	leave_with(7);
}

static void threaded(void)
{
	live(TUTTI_CONFIG(.progress = TUTTI_PROGRESS_THREAD));
}

/* As an interpreter's module would. */
static void load_mpich(void)
{
	CHECK(dlopen("libmpich.so.12", RTLD_NOW | RTLD_LOCAL));
}

#ifdef WITH_MPI
#include <mpi.h>

static void mpi_plain(void)
{
	MPI_Init(NULL, NULL);
}

static void mpi_threads(void)
{
	MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
}

static void mpi_end(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
}

/* The program's own traffic goes on beside Tutti's, and a wildcard catches none of that. */
static void beside(void)
{
	tutti_group *world = join(NULL);
	int size = tutti_size(world), got = 0, count = 1;
	MPI_Request request;

	MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);

	tutti_future *copy = tutti_broadcast(world, large, LARGE, TUTTI_U8, 0, NULL);
	MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	await(copy);
	report(world);
	MPI_Send(&count, 1, MPI_INT, (tutti_rank(world) + 1) % size, 0, MPI_COMM_WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK_EQ(got, size);
	tutti_finalize(world);
}

static void halves(void)
{
	MPI_Comm half;
	int rank;

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);

	tutti_group *world = join(TUTTI_CONFIG(.mpi_comm = &half));
	MPI_Comm_rank(half, &rank);
	MPI_Comm_free(&half);
	CHECK_EQ(tutti_rank(world), rank);
	report(world);
	tutti_finalize(world);
}

static void mpi_ends_first(void)
{
	tutti_group *world = join(NULL);

	report(world);
	mpi_end();
	CHECK(tutti_await(tutti_barrier(world, NULL)) != TUTTI_OK);
	check(tutti_finalize(world), TUTTI_OK, "");
	check(tutti_init(NULL, &world), TUTTI_UNSUPPORTED, "MPI cannot start again");
}

/* Only rank 0 comes. */
static void alone(void)
{
	tutti_group *world;
	int rank;

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		check(tutti_init(TUTTI_CONFIG(.timeout_ms = 200), &world), TUTTI_TIMEOUT,
		      "not all ranks of the MPI communicator");
}
#endif

static const struct {
	const char *name;
	void (*take)(void);
} steps[] = {
	{"init", init},
	{"bulk", bulk},
	{"many", many},
	{"twins", twins},
	{"litter", litter},
	{"vanish", vanish},
	{"bolt", bolt},
	{"fail", fail},
	{"threaded", threaded},
	{"load_mpich", load_mpich},
#ifdef WITH_MPI
	{"mpi_plain", mpi_plain},
	{"mpi_threads", mpi_threads},
	{"mpi_end", mpi_end},
	{"beside", beside},
	{"halves", halves},
	{"mpi_ends_first", mpi_ends_first},
	{"alone", alone},
#endif
	{0},
};

int main(int count, char **names)
{
	for (int i = 1; i < count; i++) {
		size_t at = 0;

		while (steps[at].name && strcmp(steps[at].name, names[i]) != 0)
			at++;
		CHECK_THAT(steps[at].name, "no step is called %s", names[i]);
		steps[at].take();
	}
	return EXIT_SUCCESS;
}
