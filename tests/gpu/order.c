/* Operations among the work of the caller's streams. */
#include "tests/gpu/cases.h"

enum {
	COUNT = 5000,
	BYTES = COUNT * sizeof(int32_t)
};

/* The call returns while its input is yet to be written. */
static void check_input_is_awaited(tutti_group *world, tutti_backend backend, bool named)
{
	int32_t *source = ramp_on_device(COUNT, 1, 1), *buffer = ramp_on_device(COUNT, 0, 0);

	CHECK_EQ(check_sum(world, COUNT), backend);

	struct held held = hold_stream();
	copy_later(buffer, source, BYTES, held.stream);
	CHECK_OK(tutti_stream_set(named ? NULL : held.stream));

	tutti_future *sum =
		sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = named ? held.stream : NULL));
	if (backend == TUTTI_BACKEND_NCCL)
		CHECK_OK(tutti_stream_wait(sum, held.stream));
	let_streams_run();
	CHECK_STATUS(tutti_test(sum), TUTTI_PENDING);
	CHECK_EQ(tutti_pending(world, buffer + 1, 1), 1);
	hold_open(held);
	CHECK_AWAIT(sum);
	CHECK_RAMP(buffer, COUNT, 2, 2);
	CHECK_OK(tutti_stream_set(NULL));
}

CASE(order, staging_waits_for_earlier_work, 2, .modes = BOTH_PROGRESS)
{
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	check_input_is_awaited(world, TUTTI_BACKEND_STAGING, true);
	check_input_is_awaited(world, TUTTI_BACKEND_STAGING, false);
}

CASE(order, nccl_waits_for_earlier_work, 2, OWN_GPUS, .modes = BOTH_PROGRESS)
{
	check_input_is_awaited(world, TUTTI_BACKEND_NCCL, true);
	check_input_is_awaited(world, TUTTI_BACKEND_NCCL, false);
}

/* Rank 1's stream first saves the old bytes, and another stream reads the new ones. The host gets
 * past tutti_stream_wait while neither has run. */
static void check_output_is_ordered(tutti_group *world, tutti_backend backend)
{
	int rank = tutti_rank(world);
	int32_t *buffer = ramp_on_device(COUNT, rank ? 0 : 9, rank ? 0 : 1);
	int32_t *before = ramp_on_device(COUNT, -1, 0), *after = ramp_on_device(COUNT, -1, 0);
	CUstream reader = stream_new();

	CHECK_EQ(check_sum(world, COUNT), backend);
	CHECK_AWAIT(tutti_broadcast(world, after, COUNT, TUTTI_I32, 0, NULL));
	if (rank == 0) {
		CHECK_AWAIT(tutti_broadcast(world, buffer, COUNT, TUTTI_I32, 0, NULL));
		return;
	}

	struct held held = hold_stream();
	copy_later(before, buffer, BYTES, held.stream);

	tutti_future *future = tutti_broadcast(world, buffer, COUNT, TUTTI_I32, 0,
					       TUTTI_OPTIONS(.stream = held.stream));
	CHECK_OK(tutti_stream_wait(future, reader));
	copy_later(after, buffer, BYTES, reader);
	let_streams_run();
	CHECK_STATUS(tutti_test(future), TUTTI_PENDING);
	hold_open(held);
	CHECK_OK(tutti_stream_synchronize(reader));
	CHECK_RAMP(after, COUNT, 9, 1);
	CHECK_RAMP(before, COUNT, 0, 0);
	CHECK_AWAIT(future);
}

CASE(order, later_work_waits_for_staging, 2, .modes = BOTH_PROGRESS)
{
	check_output_is_ordered(world, TUTTI_BACKEND_STAGING);
}

CASE(order, later_work_waits_for_nccl, 2, OWN_GPUS)
{
	check_output_is_ordered(world, TUTTI_BACKEND_NCCL);
}

CASE(order, a_chain_of_kernels_and_sums_needs_no_wait_on_the_host, 2)
{
	int32_t *a = ramp_on_device(COUNT, 1, 1), *b = ramp_on_device(COUNT, 0, 0);
	CUstream stream = stream_new();

	CHECK_OK(tutti_stream_set(stream));
	for (int i = 0; i < 10; i++) {
		CHECK_OK(tutti_stream_spin(NULL, 1000000));
		copy_later(b, a, BYTES, stream);

		tutti_future *sum = sum_of(world, b, COUNT, NULL);
		CHECK_OK(tutti_stream_wait(sum, NULL));
		tutti_release(sum);
		copy_later(a, b, BYTES, stream);
	}
	CHECK_OK(tutti_stream_synchronize(NULL));
	CHECK_RAMP(a, COUNT, 1024, 1024);
}

CASE(order, a_held_operation_holds_up_no_other, 2, .simulated = "real streams may share a queue")
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	struct held held = hold_stream();
	tutti_future *slow = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));

	check_sum(world, COUNT);
	CHECK_STATUS(tutti_test(slow), TUTTI_PENDING);
	hold_open(held);
	CHECK_AWAIT(slow);
	CHECK_RAMP(buffer, COUNT, 2, 2);
}

CASE(order, a_held_send_keeps_its_place, 2, .modes = BOTH_TRANSPORTS)
{
	static int32_t first[COUNT], second[COUNT];

	if (tutti_rank(world) == 1) {
		tutti_future *one = tutti_recv(world, first, COUNT, TUTTI_I32, 0, 3, NULL);

		CHECK_AWAIT(tutti_recv(world, second, COUNT, TUTTI_I32, 0, 3, NULL));
		gate_open(0);
		CHECK_AWAIT(one);
		CHECK_RAMP(first, COUNT, 1, 1);
		CHECK_RAMP(second, COUNT, 2, 2);
		return;
	}
	ramp_write(second, COUNT, 2, 2);

	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	struct held held = hold_stream();
	tutti_future *one = tutti_send(world, buffer, COUNT, TUTTI_I32, 1, 3,
				       TUTTI_OPTIONS(.stream = held.stream));
	CHECK_AWAIT(tutti_send(world, second, COUNT, TUTTI_I32, 1, 3, NULL));
	gate_wait(0, 1);
	hold_open(held);
	CHECK_AWAIT(one);
}

CASE(order, a_send_from_the_host_takes_its_place_after_its_stream, 1)
{
	int32_t early = 1, late = 2, got[2];
	struct held held = hold_stream();
	tutti_future *sends[] = {
		tutti_send(world, &early, 1, TUTTI_I32, 0, 3, TUTTI_OPTIONS(.stream = held.stream)),
		tutti_send(world, &late, 1, TUTTI_I32, 0, 3, NULL)};

	CHECK_AWAIT(tutti_recv(world, &got[0], 1, TUTTI_I32, 0, 3, NULL));
	hold_open(held);
	CHECK_AWAIT(tutti_recv(world, &got[1], 1, TUTTI_I32, 0, 3, NULL));
	CHECK(got[0] == late && got[1] == early);
	CHECK_AWAIT(sends[0]);
	CHECK_AWAIT(sends[1]);
}

CASE(order, host_memory_waits_for_a_stream_that_is_named, 2)
{
	int32_t *source = ramp_on_device(COUNT, 1, 1), *pinned;

	CHECK_OK(tutti_pinned_alloc(BYTES, (void **)&pinned));

	struct held held = hold_stream();
	copy_later(pinned, source, BYTES, held.stream);

	tutti_future *sum = sum_of(world, pinned, COUNT, TUTTI_OPTIONS(.stream = held.stream));
	tutti_future *barrier = tutti_barrier(world, TUTTI_OPTIONS(.stream = held.stream));
	CHECK_STATUS(tutti_wait(barrier, 20), TUTTI_PENDING);
	hold_open(held);
	CHECK_AWAIT(barrier);
	CHECK_AWAIT(sum);
	CHECK_RAMP(pinned, COUNT, 2, 2);
}

/* Returns a sum that has had the chance to start, behind `held`, which writes its input. */
static tutti_future *sum_behind(tutti_group *world, struct held held, int32_t *buffer,
				const int32_t *source, void *stream)
{
	copy_later(buffer, source, BYTES, held.stream);

	tutti_future *sum = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = stream));
	let_ranks_talk(world);
	let_streams_run();
	CHECK_STATUS(tutti_wait(sum, 20), TUTTI_PENDING);
	return sum;
}

static CUstream blocking_stream(void)
{
	CUstream stream;

	CU(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
	return stream;
}

CASE(order, the_default_stream_is_the_legacy_one, 2)
{
	int32_t *source = ramp_on_device(COUNT, 1, 1), *buffer = ramp_on_device(COUNT, 0, 0);

	check_sum(world, COUNT);

	struct held held = hold_this(blocking_stream());
	tutti_future *sum = sum_behind(world, held, buffer, source, NULL);
	hold_open(held);
	CHECK_AWAIT(sum);
	CHECK_RAMP(buffer, COUNT, 2, 2);
}

#define OWN_QUEUES "real streams may share a queue"

CASE(order, the_per_thread_stream_is_the_callers_own, 2, .simulated = OWN_QUEUES)
{
	int32_t *source = ramp_on_device(COUNT, 1, 1), *buffer = ramp_on_device(COUNT, 0, 0);

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	check_sum(world, COUNT);

	struct held other = hold_this(blocking_stream()), own = hold_this(CU_STREAM_PER_THREAD);
	tutti_future *sum = sum_behind(world, own, buffer, source, CU_STREAM_PER_THREAD);
	hold_open(own);
	CHECK_AWAIT(sum);
	hold_open(other);
	CHECK_RAMP(buffer, COUNT, 2, 2);
}

CASE(order, work_on_the_default_stream_holds_up_no_other, 2, OWN_GPUS, .simulated = OWN_QUEUES)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	const tutti_options *options = TUTTI_OPTIONS(.stream = stream_new());
	struct held held = hold_this(CU_STREAM_LEGACY);

	expect_backend(sum_of(world, buffer, COUNT, options), TUTTI_BACKEND_NCCL);
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	for (int i = 0; i < 2; i++)
		CHECK_AWAIT(sum_of(world, buffer, COUNT, options));
	hold_open(held);
	CHECK_RAMP(buffer, COUNT, 8, 8);
}

static int32_t *managed_ramp(void)
{
	CUdeviceptr address;

	CU(cuMemAllocManaged, &address, BYTES, CU_MEM_ATTACH_GLOBAL);

	int32_t *buffer = (int32_t *)address; /* NOLINT(performance-no-int-to-ptr) */
	ramp_write(buffer, COUNT, 0, 0);
	return buffer;
}

static void check_managed(tutti_group *world, int32_t *buffer, tutti_backend backend)
{
	int32_t *source = ramp_on_device(COUNT, 1, 1);

	CHECK_EQ(check_sum(world, COUNT), backend);

	struct held held = hold_stream();
	CHECK_OK(tutti_stream_set(held.stream));

	tutti_future *sum = sum_behind(world, held, buffer, source, NULL);
	hold_open(held);
	expect_backend(sum, backend);
	CHECK_EQ(buffer[1], 4);
}

CASE(order, managed_memory_waits_for_the_stream, 2)
{
	check_managed(world, managed_ramp(), TUTTI_BACKEND_STAGING);
}

CASE(order, managed_memory_belongs_to_the_current_device, 2, OWN_GPUS, .devices = 2)
{
	CHECK_OK(tutti_device_set(0));

	int32_t *buffer = managed_ramp();
	CHECK_OK(tutti_device_set(tutti_rank(world)));
	check_managed(world, buffer, TUTTI_BACKEND_NCCL);
}
