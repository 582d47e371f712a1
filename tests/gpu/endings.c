/* Staged operations that end badly. */
#include "tests/gpu/cases.h"

enum {
	COUNT = 400000
};

static tutti_future *nothing(tutti_future *first, void *arg)
{
	(void)first, (void)arg;
	return NULL;
}

/* An abort withdraws the copies that the driver thread has not enqueued yet. */
static tutti_future *sum_with_copies_behind(tutti_group *world, int32_t *buffer, struct held held)
{
	int copies = is_simulated() ? calls_of("cuMemcpyAsync") : 0;
	tutti_future *sum = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));

	do
		CHECK_STATUS(tutti_wait(sum, is_simulated() ? 1 : 500), TUTTI_PENDING);
	while (is_simulated() && calls_of("cuMemcpyAsync") == copies);
	return sum;
}

CASE(endings, an_abort_waits_for_the_copies_and_so_do_compositions, 2, .modes = BOTH_PROGRESS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	check_sum(world, COUNT);
	if (tutti_rank(world) == 1) {
		CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_ABORTED, "by rank 0");
		gate_open(0);
	} else {
		struct held held = hold_stream();
		tutti_future *sum = sum_with_copies_behind(world, buffer, held);
		tutti_future *then = tutti_then(sum, nothing, NULL);
		tutti_future *any = tutti_any(world, (tutti_future *[]){then, sum}, 2);
		char dump[4096];

		tutti_abort(any);
		tutti_abort(sum);
		gate_wait_driving(world, 0, 1);
		CHECK_STATUS(tutti_test(sum), TUTTI_PENDING);
		CHECK_STATUS(tutti_test(then), TUTTI_PENDING);
		CHECK_STATUS(tutti_test(any), TUTTI_PENDING);
		CHECK_EQ(tutti_pending(world, buffer, 1), 1);
		tutti_dump(world, dump, sizeof(dump));
		CHECK_CONTAINS(dump, "allreduce #2");
		hold_open(held);
		CHECK_FAILS(any, TUTTI_ABORTED, "any");
		CHECK_STATUS(tutti_test(sum), TUTTI_ABORTED);
		CHECK_STATUS(tutti_stream_wait(sum, NULL), TUTTI_ABORTED);
		CHECK_FAILS(then, TUTTI_ABORTED, "then");
		CHECK_FAILS(sum, TUTTI_ABORTED, "this rank");
	}
	device_free(buffer);
	check_sum(world, COUNT);
}

CASE(endings, a_recv_without_copies_ends_at_once, 1)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	CHECK_FAILS(
		tutti_recv(world, buffer, COUNT, TUTTI_I32, 0, 0, TUTTI_OPTIONS(.timeout_ms = 10)),
		TUTTI_TIMEOUT, "after 10 ms");

	struct held held = hold_stream();
	tutti_future *recv = tutti_recv(world, buffer, COUNT, TUTTI_I32, 0, 0,
					TUTTI_OPTIONS(.stream = held.stream));
	tutti_abort(recv);
	CHECK_STATUS(tutti_test(recv), TUTTI_ABORTED);
	tutti_release(recv);
	hold_open(held);
}

/* The simulated driver ends the process if a copy touches what has been freed. */
static void abort_at_random(tutti_group *world, int round)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	int rank = tutti_rank(world);
	tutti_future *future =
		round % 2   ? sum_of(world, buffer, COUNT, NULL)
		: rank == 0 ? tutti_send(world, buffer, COUNT, TUTTI_I32, 1, round, NULL)
			    : tutti_recv(world, buffer, COUNT, TUTTI_I32, 0, round, NULL);

	for (int polls = (round * 7 + rank * 13) % 40 * 20; polls > 0; polls--)
		tutti_test(future);
	if (round % 3 != rank || round % 2 == 0)
		tutti_abort(future);

	tutti_status status = tutti_await(future);
	CHECK(status == TUTTI_OK || status == TUTTI_ABORTED);
	if (status == TUTTI_OK)
		CHECK_RAMP(buffer, COUNT, 1 + round % 2, 1 + round % 2);
	ramp_write(buffer, COUNT, 5, 0);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_OK(tutti_device_synchronize());
	CHECK_RAMP(buffer, COUNT, 5, 0);
	device_free(buffer);
}

CASE(endings, done_means_hands_off, 2, .modes = BOTH_TRANSPORTS)
{
	for (int round = 0; round < (full_run() ? 400 : 30); round++)
		abort_at_random(world, round);
	check_sum(world, COUNT);
}

CASE(endings, done_means_hands_off_with_ipc, 2, SHARED_GPU, .environment = "TUTTI_BACKEND=ipc")
{
	for (int round = 1; round < (full_run() ? 400 : 20); round += 2)
		abort_at_random(world, round);
}

CASE(endings, a_timeout_names_the_late_rank, 2)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	if (tutti_rank(world) == 0)
		CHECK_FAILS(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.timeout_ms = 100)),
			    TUTTI_TIMEOUT, "rank 1");
	meet();
	if (tutti_rank(world) == 1)
		CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_ABORTED, "timed out");
	check_sum(world, COUNT);
}

CASE(endings, host_and_device_calls_that_differ_are_a_mismatch, 2)
{
	int32_t host[10] = {0};

	if (tutti_rank(world) == 0)
		CHECK_FAILS(sum_of(world, host, 10, NULL), TUTTI_MISMATCH, "count 11");
	else
		CHECK_FAILS(sum_of(world, ramp_on_device(11, 0, 0), 11, NULL), TUTTI_MISMATCH,
			    "count 10");
}

CASE(endings, finalize_waits_for_the_copies, 2, .finalizes = true)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), *unused = device_alloc(4);

	CHECK_OK(tutti_stream_spin(NULL, 50000000));
	tutti_release(sum_of(world, buffer, COUNT, NULL));
	tutti_release(tutti_recv(world, unused, 1, TUTTI_I32, TUTTI_ANY_SOURCE, 0, NULL));
	CHECK_OK(tutti_finalize(world));
	CHECK_RAMP(buffer, COUNT, 2, 2);
}

/* Host functions are skipped from then on, so only the timer can find out. */
CASE(endings, a_fault_on_the_device_fails_all_that_waits_for_it, 2, .simulated = INJECTS,
     .modes = BOTH_PROGRESS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), one = 1;

	check_sum(world, COUNT);
	if (tutti_rank(world) == 0) {
		struct held held = hold_stream();
		tutti_future *sum =
			sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));
		tutti_future *stream = tutti_stream_future(world, held.stream);

		CHECK_STATUS(tutti_wait(sum, 20), TUTTI_PENDING);
		DRIVER(sim_crash)();
		CHECK_FAILS(sum, TUTTI_SYSTEM, "CUDA_ERROR_ILLEGAL_ADDRESS");
		CHECK_FAILS(stream, TUTTI_SYSTEM, "CUDA_ERROR_ILLEGAL_ADDRESS");
		CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_SYSTEM, "allreduce #3");
	} else {
		CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_ABORTED, "by rank 0");
		CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_ABORTED, "by rank 0");
	}
	CHECK_AWAIT(sum_of(world, &one, 1, NULL));
}

/* Each call that rank 0 makes for an operation fails in turn, until one has had none to fail. */
static void sweep_failures(tutti_group *world, const char *prefix, int code, size_t count)
{
	int failures = 0;

	for (bool spared = false; !spared && failures < 60; failures++) {
		int32_t *buffer = ramp_on_device(count, 1, 1);

		if (tutti_rank(world) == 0)
			DRIVER(sim_fail)(prefix, failures, code);

		tutti_status status = tutti_await(sum_of(world, buffer, count, NULL));
		spared = DRIVER(sim_spare)() || tutti_rank(world) != 0;
		CHECK(status == TUTTI_OK || status == TUTTI_ABORTED ||
		      (!spared && status == (code == CUDA_ERROR_OUT_OF_MEMORY ? TUTTI_NO_MEMORY
									      : TUTTI_SYSTEM)));
		if (status == TUTTI_OK)
			CHECK_RAMP(buffer, count, 2, 2);
		device_free(buffer);
		CHECK_AWAIT(tutti_agree(world, &spared, NULL));
	}
	CHECK_THAT(failures > 1, "no call of %s was made", prefix);
}

CASE(endings, any_call_of_the_driver_may_fail, 2, .simulated = INJECTS)
{
	static const char *const calls[] = {"cuStreamCreate",
					    "cuEventCreate",
					    "cuEventRecord",
					    "cuStreamWaitEvent",
					    "cuMemcpyAsync",
					    "cuPointer",
					    "cu"};

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++)
		sweep_failures(world, calls[i], CUDA_ERROR_UNKNOWN, i == 1 ? COUNT : 80000);
	CHECK_OK(tutti_pinned_trim());
	sweep_failures(world, "cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY, COUNT);
	check_sum(world, COUNT);
}

CASE(endings, any_call_of_ipc_may_fail, 2, SHARED_GPU, .simulated = INJECTS,
     .environment = "TUTTI_BACKEND=ipc")
{
	sweep_failures(world, "cuModule", CUDA_ERROR_UNKNOWN, 100);
	sweep_failures(world, "cu", CUDA_ERROR_UNKNOWN, 100);
	check_sum(world, 100);
}

CASE(endings, any_call_of_nccl_may_fail, 2, OWN_GPUS, .simulated = INJECTS)
{
	static const char *const calls[] = {"ncclGroup", "ncclAllReduce", "cuEventRecord",
					    "cuStreamWaitEvent"};

	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++) {
		CHECK_EQ(check_sum(world, 100), TUTTI_BACKEND_NCCL);
		sweep_failures(world, calls[i], 3, 100);
	}
	CHECK_EQ(check_sum(world, 100), TUTTI_BACKEND_NCCL);
}
