/* What staging does beyond the dense operations on one device. */
#include "tests/gpu/cases.h"
#include "tests/process.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

static void check_host_sum(tutti_group *world)
{
	int32_t one = 1;
	tutti_future *sum = sum_of(world, &one, 1, NULL);

	CHECK_OK(tutti_wait(sum, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_backend(sum), TUTTI_BACKEND_HOST);
	CHECK_EQ(one, tutti_size(world));
	tutti_release(sum);
}

CASE(staging, host_memory_neither_loads_nor_initialises_cuda, 2, NO_CUDA)
{
	int count;

	check_host_sum(world);
	CHECK_EQ(tutti_device_of(&count), TUTTI_NO_DEVICE);
	CHECK_EQ(process_mappings("libcuda"), 0);
	CHECK(tutti_driver_version() >= 11040 && tutti_driver_sufficient());
	check_host_sum(world);
	CHECK_EQ(DRIVER(cuDeviceGetCount)(&count), CUDA_ERROR_NOT_INITIALIZED);
}

CASE(staging, a_driver_that_is_loaded_late_is_noticed, 2, NO_CUDA)
{
	void *other = dlopen("libresolv.so.2", RTLD_NOW);
	CUcontext context;

	CHECK(other);
	check_host_sum(world);
	dlclose(other);
	check_host_sum(world);
	CU(cuInit, 0);
	CU(cuDevicePrimaryCtxRetain, &context, 0);
	CU(cuCtxSetCurrent, context);
	CHECK_EQ(check_sum(world, 1000), TUTTI_BACKEND_STAGING);
	check_host_sum(world);
}

CASE(staging, ranks_may_be_threads, 3, .threads = true)
{
	CHECK_EQ(check_sum(world, MIB), TUTTI_BACKEND_STAGING);
}

CASE(staging, a_thread_needs_no_context_and_gets_none, 2)
{
	int32_t *buffer = ramp_on_device(1000, 1, 1);
	CUcontext context, after;

	CU(cuCtxPopCurrent, &context);
	CHECK_AWAIT(sum_of(world, buffer, 1000, NULL));
	CU(cuCtxGetCurrent, &after);
	CHECK(!after);
	CU(cuCtxPushCurrent, context);
	CHECK_RAMP(buffer, 1000, 2, 2);
}

CASE(staging, pinned_memory_is_bounded_whatever_the_size, 2)
{
	size_t count = 10 * MIB;
	int32_t *buffer = ramp_on_device(count, tutti_rank(world), 1);

	CHECK_AWAIT(sum_of(world, buffer, count, NULL));
	if (tutti_rank(world) == 0)
		CHECK_AWAIT(tutti_send(world, buffer, count, TUTTI_I32, 1, 0, NULL));
	else
		CHECK_AWAIT(tutti_recv(world, buffer, count, TUTTI_I32, 0, 0, NULL));
	CHECK_RAMP(buffer, count, 1, 2);
	CHECK(tutti_pinned_bytes() > 0 && tutti_pinned_bytes() <= 8 * MIB);
}

enum {
	BURST = 12,
	BURST_COUNT = 300000 /* each operation wants 1 MiB of stages */
};

#define LIMITED .environment = "TUTTI_PINNED_LIMIT=2MiB"

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void post_burst(tutti_group *group, int32_t *buffers, tutti_future **sums)
{
	for (size_t i = 0; i < BURST; i++)
		sums[i] = sum_of(group, buffers + i * BURST_COUNT, BURST_COUNT, NULL);
}

CASE(staging, past_the_limit_work_waits_in_any_order_of_groups, 2, LIMITED)
{
	const size_t count = (size_t)BURST * BURST_COUNT;
	int32_t *buffers[] = {ramp_on_device(count, 1, 1), ramp_on_device(count, 2, 2)};
	tutti_group *groups[2] = {world};
	tutti_future *sums[2][BURST];
	int rank = tutti_rank(world);

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	CHECK_AWAIT(tutti_group_split(world, 0, 0, &groups[1], NULL));

	size_t before = heap_bytes();
	int64_t start = now_ms();
	post_burst(groups[rank], buffers[rank], sums[rank]);
	CHECK_STATUS(tutti_wait(sums[rank][0], 10), TUTTI_PENDING);
	/* One more goes ahead for each 250 ms of a stall. */
	CHECK(heap_bytes() < before + (size_t)(6 + 2 * ((now_ms() - start) / 250)) * MIB);
	meet_driving(world);
	post_burst(groups[!rank], buffers[!rank], sums[!rank]);
	for (int i = 0; i < 2 * BURST; i++)
		CHECK_AWAIT(sums[i % 2][i / 2]);
	CHECK_RAMP(buffers[0], count, 2, 2);
	CHECK_RAMP(buffers[1], count, 4, 4);
	CHECK(tutti_pinned_bytes() > 0 && tutti_pinned_bytes() <= 2 * MIB);
}

/* On rank 1, the first sum takes all the memory that there is, and needs the second to end. */
CASE(staging, past_the_limit_the_first_may_depend_on_a_later_one, 2,
     .environment = "TUTTI_PINNED_LIMIT=0")
{
	int32_t *first = ramp_on_device(1000, 1, 1), *second = ramp_on_device(1000, 2, 2);
	tutti_future *promise = tutti_promise(world);

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));

	tutti_future *early =
		sum_of(world, first, 1000, TUTTI_OPTIONS(.after = this_rank() ? NULL : promise));
	CHECK_AWAIT(sum_of(world, second, 1000, NULL));
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	CHECK_AWAIT(early);
	CHECK_RAMP(first, 1000, 2, 2);
	CHECK_RAMP(second, 1000, 4, 4);
	CHECK_EQ(tutti_pinned_bytes(), 0);
	tutti_release(promise);
}

CASE(staging, past_the_limit_receives_take_no_turns, 2, LIMITED)
{
	const size_t count = (size_t)BURST * BURST_COUNT;
	int32_t *buffers = ramp_on_device(count, 7, this_rank() == 0);
	tutti_future *recvs[BURST] = {0};

	for (size_t i = 0; i < BURST && this_rank() == 1; i++)
		recvs[i] = tutti_recv(world, buffers + i * BURST_COUNT, BURST_COUNT, TUTTI_I32, 0,
				      i, NULL);
	for (size_t i = BURST; i-- > 0;)
		CHECK_AWAIT(this_rank() ? recvs[i]
					: tutti_send(world, buffers + i * BURST_COUNT, BURST_COUNT,
						     TUTTI_I32, 1, i, NULL));
	CHECK_RAMP(buffers, count, 7, 1);
	CHECK(tutti_pinned_bytes() <= 2 * MIB);
}

CASE(staging, one_call_may_mix_host_and_device_buffers, 2)
{
	enum {
		COUNT = 400000
	};
	static int32_t host[COUNT];
	int32_t *device = ramp_on_device(COUNT, 1, 1), *pinned;
	CUstream stream = stream_new();

	CHECK_OK(tutti_pinned_alloc(sizeof(host), (void **)&pinned));
	CHECK_AWAIT(tutti_allreduce(world, device, host, COUNT, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_RAMP(host, COUNT, 2, 2);
	ramp_write(pinned, COUNT, 3, 3);

	tutti_part parts[] = {{host, device, COUNT}, {pinned, pinned, COUNT}};
	CHECK_AWAIT(tutti_allreduce_coalesced(world, parts, 2, TUTTI_I32, TUTTI_SUM,
					      TUTTI_OPTIONS(.stream = stream)));
	CHECK_RAMP(device, COUNT, 4, 4);
	CHECK_RAMP(pinned, COUNT, 6, 6);
}

CASE(staging, a_rank_may_have_several_devices, 2, .devices = 2)
{
	enum {
		COUNT = 400000
	};
	int32_t *source = ramp_on_device(COUNT, 5, 1);
	void *buffers[] = {ramp_on_device(COUNT, 1, 1), NULL};

	CHECK_OK(tutti_device_set(1));
	buffers[1] = ramp_on_device(COUNT, 0, 0);
	CHECK_EQ(tutti_device_of(buffers[1]), 1);

	struct held held = hold_stream();
	CHECK_OK(tutti_stream_set(held.stream));
	copy_later(buffers[1], source, COUNT * sizeof(int32_t), held.stream);
	CHECK_OK(tutti_device_set(0));

	tutti_future *sum =
		tutti_allreduce_multi(world, buffers, 2, COUNT, TUTTI_I32, TUTTI_SUM, NULL);
	let_streams_run();
	hold_open(held);
	CHECK_AWAIT(sum);
	CHECK_RAMP(buffers[0], COUNT, 12, 4);
	CHECK_RAMP(buffers[1], COUNT, 12, 4);
}

CASE(staging, sparse_tensors, 3)
{
	enum {
		ENTRIES = 150000
	};
	static int64_t indices[ENTRIES];
	int64_t *on_device = device_alloc(sizeof(indices));
	tutti_sparse in = {1,       0,         (size_t[]){ENTRIES},
			   ENTRIES, on_device, ramp_on_device(ENTRIES, 1, 1)};

	for (int i = 0; i < ENTRIES; i++)
		indices[i] = i;
	copy_now(on_device, indices, sizeof(indices));
	if (tutti_rank(world) == 1)
		in.indices = indices;

	tutti_future *sum = tutti_allreduce_sparse(world, &in, TUTTI_I32, NULL);
	CHECK_OK(tutti_wait(sum, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_sparse(sum)->entries, ENTRIES);
	CHECK_EQ(tutti_future_sparse(sum)->indices[ENTRIES - 1], ENTRIES - 1);
	CHECK_RAMP(tutti_future_sparse(sum)->values, ENTRIES, 3, 3);
	tutti_release(sum);

	in.shape = (size_t[]){10};
	tutti_status status = tutti_await(tutti_allreduce_sparse(world, &in, TUTTI_I32, NULL));
	CHECK(status == TUTTI_INVALID || status == TUTTI_ABORTED);
	CHECK_CONTAINS(tutti_last_error(),
		       status == TUTTI_INVALID ? "out of range" : "bad argument");
}

static int32_t *ramp_in(tutti_group *world, int memory, size_t count, int32_t step)
{
	size_t bytes = (count + 1) * sizeof(int32_t);
	int32_t *buffer = memory == 0   ? device_alloc(bytes)
			  : memory == 1 ? tutti_alloc(world, bytes)
					: malloc(bytes);

	CHECK(buffer);
	ramp_write(buffer, count, 7, step);
	return buffer;
}

static void ramp_free(tutti_group *world, int memory, int32_t *buffer)
{
	if (memory == 0)
		device_free(buffer);
	else if (memory == 1)
		tutti_free(world, buffer);
	else
		free(buffer);
}

/* The receive has room to spare, which must stay as it was. */
static void pass_message(tutti_group *world, int distance, size_t count, int from, int to)
{
	size_t spare = count % 3 ? 100000 : 0;
	int peer = (tutti_rank(world) + distance) % 2;
	int32_t *out = ramp_in(world, from, count, 1), *in = ramp_in(world, to, count + spare, 0);
	tutti_future *send = tutti_send(world, out, count, TUTTI_I32, peer, 5, NULL);
	tutti_future *recv = tutti_recv(world, in, count + spare, TUTTI_I32,
					count % 2 ? TUTTI_ANY_SOURCE : peer, 5, NULL);

	CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_count(recv), count);
	CHECK_EQ(tutti_future_source(recv), peer);
	CHECK_RAMP(in, count, 7, 1);
	CHECK_RAMP(in + count, spare, 7, 0);
	CHECK_AWAIT(send);
	tutti_release(recv);
	ramp_free(world, from, out);
	ramp_free(world, to, in);
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

CASE(staging, messages_between_any_kinds_of_memory, 2, .modes = BOTH_TRANSPORTS)
{
	static const size_t counts[] = {0, 1, 999, 16384, 16385, 65536, 262144, 400001};
	static const int memories[][2] = {{0, 0}, {0, 2}, {1, 0}, {2, 0}};

	for (size_t i = 0; i < sizeof(counts) / sizeof(counts[0]); i++)
		for (size_t j = 0; j < sizeof(memories) / sizeof(memories[0]); j++)
			pass_message(world, (i + j) % 4 != 0, counts[i], memories[j][0],
				     memories[j][1]);
}

CASE(staging, a_small_send_is_done_before_its_recv_is_posted, 2)
{
	int peer = 1 - tutti_rank(world);
	int32_t *buffer = ramp_on_device(100, tutti_rank(world), 1);

	CHECK_AWAIT(tutti_send(world, buffer, 100, TUTTI_I32, peer, 0, NULL));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_AWAIT(tutti_recv(world, buffer, 100, TUTTI_I32, peer, 0, NULL));
	CHECK_RAMP(buffer, 100, peer, 1);
}

/* The batch has stored its first message on the device, and waits for a second, when it is aborted.
 * Later receives are then aborted after more and more turns, until one gets the message. */
CASE(staging, a_failed_receive_gives_its_message_back, 2, .modes = BOTH_TRANSPORTS)
{
	const size_t count = 3 * MIB + 5;
	bool sends = tutti_rank(world) == 0;
	int32_t *buffer = ramp_on_device(count + 1, sends ? 7 : 0, sends);
	tutti_message batch[] = {{TUTTI_KIND_RECV, buffer, count, TUTTI_I32, 0, 0},
				 {TUTTI_KIND_RECV, buffer + count, 1, TUTTI_I32, 0, 1}};
	tutti_future *future = sends ? NULL : tutti_batch(world, batch, 2, NULL);

	if (sends)
		CHECK_AWAIT(tutti_send(world, buffer, count, TUTTI_I32, 1, 0, NULL));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	for (int turns = 1; !sends; turns *= 2) {
		tutti_abort(future);
		if (tutti_await(future) == TUTTI_OK)
			break;
		ramp_write(buffer, count, 0, 0);
		future = tutti_recv(world, buffer, count, TUTTI_I32, 0, 0, NULL);
		for (int turn = 0; turn < turns; turn++)
			tutti_test(future);
	}
	CHECK_RAMP(buffer, count, 7, 1);
}

/* Receives are aborted after more and more turns, as above. */
CASE(staging, strided_messages_skip_the_gaps, 2)
{
	const size_t rows = 3, run = MIB / 8, pitch = run + 3;
	const tutti_layout layout = {2, {rows, run}, {pitch, 1}};
	bool sends = tutti_rank(world) == 0;
	int32_t *buffer = device_alloc(rows * pitch * sizeof(*buffer));
	tutti_status status = TUTTI_ABORTED;

	for (int turns = 1; status == TUTTI_ABORTED; turns *= 2) {
		for (size_t row = 0; row < rows; row++) {
			ramp_write(buffer + row * pitch, run, sends ? (int32_t)row : -1, sends);
			ramp_write(buffer + row * pitch + run, pitch - run, -sends, 0);
		}

		tutti_future *future =
			sends ? tutti_send_strided(world, buffer, &layout, TUTTI_I32, 1, 0, NULL)
			      : tutti_recv_strided(world, buffer, &layout, TUTTI_I32, 0, 0, NULL);
		for (int turn = 0; turn < turns; turn++)
			tutti_test(future);
		if (!sends)
			tutti_abort(future);
		status = tutti_await(future);
	}
	CHECK_OK(status);
	for (size_t row = 0; row < rows; row++) {
		CHECK_RAMP(buffer + row * pitch, run, (int32_t)row, 1);
		CHECK_RAMP(buffer + row * pitch + run, pitch - run, -sends, 0);
	}
}

CASE(staging, a_message_that_does_not_fit_writes_nothing, 2)
{
	int32_t *buffer = ramp_on_device(MIB, tutti_rank(world), 1);

	if (tutti_rank(world) == 0)
		CHECK_FAILS(tutti_send(world, buffer, MIB, TUTTI_I32, 1, 0, NULL), TUTTI_ABORTED,
			    "too small");
	else
		CHECK_FAILS(tutti_recv(world, buffer, 10, TUTTI_I32, 0, 0, NULL), TUTTI_INVALID,
			    "too small");
	CHECK_RAMP(buffer, MIB, tutti_rank(world), 1);
}

CASE(staging, more_operations_than_streams, 2)
{
	enum {
		OPERATIONS = 200,
		COUNT = 10
	};
	int32_t *buffers = device_alloc(sizeof(int32_t[OPERATIONS][COUNT]));
	tutti_future *sums[OPERATIONS];

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	for (int i = 0; i < OPERATIONS; i++)
		ramp_write(buffers + i * COUNT, COUNT, i, 1);
	for (int i = 0; i < OPERATIONS; i++)
		sums[i] = sum_of(world, buffers + i * COUNT, COUNT, NULL);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	for (int i = 0; i < OPERATIONS; i++) {
		CHECK_OK(tutti_test(sums[i]));
		CHECK_RAMP(buffers + i * COUNT, COUNT, 2 * i, 2);
		tutti_release(sums[i]);
	}
}

CASE(staging, a_flag_on_the_device_is_refused, 1)
{
	CHECK_FAILS(tutti_agree(world, device_alloc(1), NULL), TUTTI_INVALID, "device memory");
}

static int pointer_queries(void)
{
	return DRIVER(sim_count)("cuPointerGetAttributes");
}

CASE(staging, common_host_memory_needs_no_driver_call, 1, .simulated = "it counts calls")
{
	static int32_t global;
	int32_t *shared = tutti_alloc(world, sizeof(*shared));
	void *heap = sbrk(sizeof(int32_t));
	int before = pointer_queries();

	CHECK_AWAIT(sum_of(world, &global, 1, NULL));
	CHECK_AWAIT(sum_of(world, shared, 1, NULL));
	CHECK_EQ(tutti_device_of(__builtin_frame_address(0)), TUTTI_NO_DEVICE);
	CHECK_EQ(tutti_device_of(heap), TUTTI_NO_DEVICE);
	CHECK_EQ(pointer_queries(), before);

	/* The driver may reuse the address of freed memory, so it must be asked again. */
	tutti_free(world, shared);
	CHECK_EQ(tutti_device_of(shared), TUTTI_NO_DEVICE);
	CHECK_EQ(pointer_queries(), before + 1);
	CHECK_EQ(tutti_device_of(device_alloc(sizeof(*shared))), 0);
}

CASE(staging, a_residual_in_device_memory_is_refused, 1)
{
	float term = 1, *residual = device_alloc(sizeof(term));

	CHECK_FAILS(tutti_allreduce(world, &term, &term, 1, TUTTI_F32, TUTTI_SUM,
				    TUTTI_OPTIONS(.residual = residual)),
		    TUTTI_INVALID, "options.residual must be in host memory");
}
