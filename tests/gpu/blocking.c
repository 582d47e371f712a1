/* Calls of the driver and of NCCL that block, or take longer than an operation may. */
#include "tests/gpu/cases.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BLOCKS "it blocks calls"

enum {
	COUNT = 1000
};

struct caller {
	tutti_group *group;
	int32_t *buffer, *mapped; /* only the driver can tell that the second is host memory */
	CUstream stream;
	atomic_bool returned;
};

static void *use_the_device(void *arg)
{
	struct caller *caller = arg;
	float term = 1;

	CHECK_AWAIT(tutti_allreduce(caller->group, &term, &term, 1, TUTTI_F32, TUTTI_SUM,
				    TUTTI_OPTIONS(.residual = (float *)caller->mapped + 1)));

	tutti_future *sum = sum_of(caller->group, caller->buffer, COUNT, NULL);
	CHECK_OK(tutti_stream_wait(sum, caller->stream));
	CHECK_AWAIT(sum);
	CHECK_AWAIT(sum_of(caller->group, caller->mapped, 1, NULL));
	caller->returned = true;
	return NULL;
}

/* Returns whether the thread made as many calls. Meanwhile, the host's timeouts and aborts work. */
static bool block_one_call(tutti_group *world, struct caller *caller, int skip)
{
	pthread_t thread;
	int32_t word;

	caller->returned = false;
	if (this_rank() == 0)
		DRIVER(sim_block)("cu", skip);
	CHECK_EQ(pthread_create(&thread, NULL, use_the_device, caller), 0);
	while (this_rank() == 0 && !caller->returned && !DRIVER(sim_blocked)())
		CHECK_AWAIT(tutti_timer(world, 1));

	bool blocked = DRIVER(sim_blocked)();
	tutti_future *recv = tutti_recv(world, &word, 1, TUTTI_I32, this_rank(), 0, NULL);
	tutti_abort(recv);
	CHECK_FAILS(recv, TUTTI_ABORTED, "");
	CHECK_FAILS(tutti_recv(world, &word, 1, TUTTI_I32, this_rank(), 0,
			       TUTTI_OPTIONS(.timeout_ms = 1)),
		    TUTTI_TIMEOUT, "");
	DRIVER(sim_unblock)();
	CHECK_EQ(pthread_join(thread, NULL), 0);
	return blocked;
}

static void block_each_call(tutti_group *world)
{
	struct caller caller = {.buffer = ramp_on_device(COUNT, 0, 0), .stream = stream_new()};
	bool spared = false;
	int skip = 0;

	caller.mapped = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK_AWAIT(tutti_group_split(world, 0, 0, &caller.group, NULL));
	for (; !spared && skip < 80; skip++) {
		spared = !block_one_call(world, &caller, skip);
		CHECK_AWAIT(tutti_agree(world, &spared, NULL));
	}
	CHECK(skip > 10);
}

CASE(blocking, no_call_of_staging_stops_the_host, 2, .simulated = BLOCKS)
{
	block_each_call(world);
}

CASE(blocking, no_call_of_ipc_stops_the_host, 2, SHARED_GPU, .simulated = BLOCKS)
{
	block_each_call(world);
}

CASE(blocking, no_call_around_nccl_stops_the_host, 2, OWN_GPUS, .simulated = BLOCKS)
{
	block_each_call(world);
}

CASE(blocking, an_operation_times_out_while_pinning_blocks, 1, .simulated = BLOCKS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	DRIVER(sim_block)("cuMemHostAlloc", 0);
	CHECK_FAILS(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.timeout_ms = 20)), TUTTI_TIMEOUT,
		    "");
	await_blocked_call(world);
	device_free(buffer);
	DRIVER(sim_unblock)();
	check_sum(world, COUNT);
}

static void outlast_operations(tutti_group *world)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	DRIVER(sim_block)("ncclCommInit", 0);

	tutti_future *first = sum_of(world, buffer, COUNT, NULL);
	await_blocked_call(world);
	meet_driving(world);
	tutti_abort(first);
	CHECK_FAILS(first, TUTTI_ABORTED, "");
	for (int i = 0; i < 3; i++)
		CHECK(tutti_await(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.timeout_ms = 10))) >
		      TUTTI_PENDING);
	meet_driving(world);
	DRIVER(sim_unblock)();
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_EQ(calls_of("ncclCommInitRankConfig"), 1);
}

CASE(blocking, an_init_outlasts_the_operations_that_time_out, 3, OWN_GPUS, .simulated = BLOCKS)
{
	outlast_operations(world);
}

/* The blocked call stands for a connect, which lasts until the peer makes the same launch. */
CASE(blocking, a_kernel_ends_while_a_later_launch_is_stuck, 2, OWN_GPUS, .simulated = BLOCKS)
{
	int32_t *first = ramp_on_device(COUNT, 1, 1), *second = ramp_on_device(COUNT, 1, 1);
	struct held held = hold_stream();

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	DRIVER(sim_block)("ncclGroupStart", 1);

	tutti_future *earlier = sum_of(world, first, COUNT, TUTTI_OPTIONS(.stream = held.stream));
	tutti_future *later = sum_of(world, second, COUNT, NULL);
	await_blocked_call(world);
	hold_open(held);
	CHECK_AWAIT(earlier);
	DRIVER(sim_unblock)();
	CHECK_AWAIT(later);
	CHECK_RAMP(first, COUNT, 2, 2);
	CHECK_RAMP(second, COUNT, 2, 2);
}

#define NCCL_2_26 \
	.simulated = "it needs that release", .environment = "TUTTI_SIM_NCCL_VERSION=22602"

CASE(blocking, nccl_2_26_gets_a_blocking_communicator, 2, OWN_GPUS, NCCL_2_26)
{
	outlast_operations(world);
}

static void lose_rank_1_in(tutti_group *world, const char *call)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	if (this_rank() == 1)
		DRIVER(sim_block)(call, 0);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	while (!calls_of(call))
		CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
	if (this_rank() == 1)
		kill_rank(1);
	CHECK_FAILS(sum, TUTTI_PEER_LOST, "rank 1");
}

CASE(blocking, a_blocking_init_survives_a_lost_rank, 2, OWN_GPUS, NCCL_2_26)
{
	lose_rank_1_in(world, "ncclCommInitRankConfig");
}

CASE(blocking, a_blocking_launch_survives_a_lost_rank, 2, OWN_GPUS, NCCL_2_26)
{
	lose_rank_1_in(world, "ncclGroupEnd");
}

static atomic_bool frozen;
static atomic_int frozen_sleeps;

/* Replaces the C library's. While `frozen`, the driver thread's timeouts never come. */
int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
	struct timespec left = timeout ? *timeout : (struct timespec){0};
	char name[16];

	pthread_getname_np(pthread_self(), name, sizeof(name));
	if (frozen && timeout && strcmp(name, "tutti-cuda") == 0) {
		frozen_sleeps++;
		timeout = NULL;
	}
	return (int)syscall(SYS_ppoll, fds, nfds, timeout ? &left : NULL, ss, _NSIG / 8);
}

CASE(blocking, a_host_function_wakes_the_driver_thread, 1, .modes = BOTH_PROGRESS)
{
	frozen = true;
	for (int i = 0; i < 20; i++) {
		struct held held = hold_stream();
		int before = frozen_sleeps;
		tutti_future *future = tutti_stream_future(world, held.stream);

		while (frozen_sleeps == before)
			CHECK_AWAIT(tutti_timer(world, 1));
		hold_open(held);
		CHECK_AWAIT(future);
	}
}
