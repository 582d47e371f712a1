/* MPI in libuv, in the three ways that there are: MPI_Test on the shortest timer that libuv has,
 * MPI_Wait on a worker thread, and MPI_Test in every turn of a loop that never sleeps. */
#include "bench/loops/library.h"

#include <mpi.h>
#include <string.h>

static enum {
	TIMER,
	THREAD,
	SPIN
} method;

static uv_timer_t timer;
static uv_idle_t idle;
static uv_work_t work;
static MPI_Request request;
static void (*summed)(void);

int library_open(uv_loop_t *loop, const char *way)
{
	int rank, level;

	method = !strcmp(way, "thread") ? THREAD : !strcmp(way, "spin") ? SPIN : TIMER;

	int needed = method == THREAD ? MPI_THREAD_SERIALIZED : MPI_THREAD_SINGLE;
	MPI_Init_thread(NULL, NULL, needed, &level);
	if (level < needed)
		give_up("this MPI cannot be called from a second thread");
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	uv_timer_init(loop, &timer);
	uv_idle_init(loop, &idle);
	return rank;
}

/* Over TCP, MPICH 4.0 may hang in MPI_Finalize if a peer is still in an earlier call. */
void library_close(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
	uv_sleep(100);
	MPI_Finalize();
}

static void test(void)
{
	int done;

	MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	if (!done)
		return;
	uv_timer_stop(&timer);
	uv_idle_stop(&idle);
	summed();
}

static void on_timer(uv_timer_t *unused)
{
	(void)unused;
	test();
}

static void on_idle(uv_idle_t *unused)
{
	(void)unused;
	test();
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the request outlives each function */
static void wait_aside(uv_work_t *unused)
{
	(void)unused;
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void on_waited(uv_work_t *unused, int status)
{
	(void)unused, (void)status;
	summed();
}

void library_sum(float *values, size_t count, void (*done)(void))
{
	summed = done;
	MPI_Iallreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
		       &request);
	if (method == TIMER)
		uv_timer_start(&timer, on_timer, 1, 1);
	else if (method == THREAD)
		uv_queue_work(timer.loop, &work, wait_aside, on_waited);
	else
		uv_idle_start(&idle, on_idle);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void library_max(int64_t *values, size_t count)
{
	MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
}
