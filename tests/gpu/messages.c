/* Sends and receives from device to device. */
#include "tests/gpu/cases.h"

#include <nccl.h>
#include <sched.h>

enum {
	COUNT = 100000 /* too many for an eager message */
};

static tutti_future *send_to(tutti_group *world, int peer, int32_t *buffer, uint64_t tag)
{
	return tutti_send(world, buffer, COUNT, TUTTI_I32, peer, tag, NULL);
}

static tutti_future *recv_from(tutti_group *world, int peer, int32_t *buffer, uint64_t tag)
{
	return tutti_recv(world, buffer, COUNT, TUTTI_I32, peer, tag, NULL);
}

static void check_exchange(tutti_group *world, tutti_backend backend)
{
	int rank = tutti_rank(world), size = tutti_size(world), left = (rank + size - 1) % size;
	int32_t *out = ramp_on_device(COUNT, rank, 1), *in = ramp_on_device(COUNT + 9, 0, 0);
	tutti_future *send = send_to(world, (rank + 1) % size, out, 1);
	tutti_future *recv = tutti_recv(world, in, COUNT + 9, TUTTI_I32, TUTTI_ANY_SOURCE, 1, NULL);

	CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));
	CHECK(tutti_future_source(recv) == left && tutti_future_count(recv) == COUNT);
	expect_backend(recv, backend);
	expect_backend(send, backend);
	CHECK_RAMP(in, COUNT, left, 1);
	CHECK_RAMP(in + COUNT, 9, 0, 0);
}

CASE(messages, they_go_through_nccl_and_not_the_host, 3, OWN_GPUS,
     .modes = BOTH_TRANSPORTS | BOTH_PROGRESS)
{
	check_exchange(world, TUTTI_BACKEND_NCCL);
	check_exchange(world, TUTTI_BACKEND_NCCL);
	CHECK(!is_simulated() || (calls_of("cuMemcpyAsync") == 0 && calls_of("ncclSend") == 2 &&
				  calls_of("ncclCommInitRankConfig") == 2));
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	check_exchange(world, TUTTI_BACKEND_STAGING);
}

CASE(messages, on_a_shared_gpu_they_go_through_ipc, 2, SHARED_GPU)
{
	check_exchange(world, TUTTI_BACKEND_STAGING);
	check_exchange(world, TUTTI_BACKEND_IPC);
}

CASE(messages, host_memory_at_either_end_is_staged, 2, OWN_GPUS)
{
	static int32_t host[COUNT];
	int32_t *device = ramp_on_device(COUNT, 3, 1);

	if (this_rank() == 0) {
		expect_backend(send_to(world, 1, device, 0), TUTTI_BACKEND_STAGING);
		ramp_write(device, COUNT, 0, 0);
		expect_backend(recv_from(world, 1, device, 0), TUTTI_BACKEND_STAGING);
		CHECK_RAMP(device, COUNT, 3, 1);
	} else {
		CHECK_AWAIT(recv_from(world, 0, host, 0));
		CHECK_AWAIT(send_to(world, 0, host, 0));
	}
}

CASE(messages, tags_are_matched_on_the_host, 2, OWN_GPUS)
{
	static const uint64_t sent[] = {1, 2, 1}, received[] = {2, 1, 1};
	static const int32_t expected[] = {1, 0, 2};
	tutti_message batch[3];
	int32_t *buffers[3];

	for (int i = 0; i < 3; i++) {
		buffers[i] = ramp_on_device(COUNT, i, this_rank() == 0);
		batch[i] =
			(tutti_message){TUTTI_KIND_SEND, buffers[i], COUNT, TUTTI_I32, 1, sent[i]};
	}
	if (this_rank() == 0)
		expect_backend(tutti_batch(world, batch, 3, NULL), TUTTI_BACKEND_NCCL);
	for (int i = 0; i < 3 && this_rank() == 1; i++) {
		expect_backend(recv_from(world, 0, buffers[i], received[i]), TUTTI_BACKEND_NCCL);
		CHECK_RAMP(buffers[i], COUNT, expected[i], 1);
	}
}

/* The first message waits for a stream at one end, and rank 0 is in a collective meanwhile. */
CASE(messages, they_wait_for_streams_and_for_nothing_else, 2, OWN_GPUS,
     .simulated = "real streams may share a queue")
{
	int rank = this_rank();
	int32_t *first = device_alloc(sizeof(int32_t[COUNT])),
		*second = ramp_on_device(COUNT, 2, !rank);
	int32_t *source = ramp_on_device(COUNT, 1, !rank), *word = ramp_on_device(1, 0, 0);

	check_sum(world, 1);
	for (int late = 0; late < 2; late++) {
		struct held held = hold_stream();
		const tutti_options *options = TUTTI_OPTIONS(.stream = held.stream);

		if (rank != late)
			hold_open(held);
		copy_later(first, source, sizeof(int32_t[COUNT]), held.stream);

		tutti_future *sum = rank ? NULL : sum_of(world, word, 1, NULL);
		tutti_future *slow =
			rank ? tutti_recv(world, first, COUNT, TUTTI_I32, 0, 0, options)
			     : tutti_send(world, first, COUNT, TUTTI_I32, 1, 0, options);
		expect_backend((rank ? recv_from : send_to)(world, !rank, second, 0),
			       TUTTI_BACKEND_NCCL);
		CHECK_AWAIT(rank ? sum_of(world, word, 1, NULL) : sum);
		CHECK(rank != late || tutti_test(slow) == TUTTI_PENDING);
		hold_open(held);
		expect_backend(slow, TUTTI_BACKEND_NCCL);
		CHECK_RAMP(first, COUNT, 1, 1);
		CHECK_RAMP(second, COUNT, 2, 1);
	}
}

/* Each round aborts its first receive after more polls, so at a later step. */
CASE(messages, an_aborted_receive_swallows_nothing, 2, OWN_GPUS, .modes = MODE_CALLER)
{
	int32_t *buffers[] = {ramp_on_device(COUNT, 0, 0), ramp_on_device(COUNT, 0, 0)};

	check_exchange(world, TUTTI_BACKEND_NCCL);
	for (int round = 0; round < (is_simulated() ? 24 : 6); round++) {
		if (this_rank() == 0) {
			ramp_write(buffers[0], COUNT, round, 1);
			CHECK_AWAIT(send_to(world, 1, buffers[0], 0));
			continue;
		}

		tutti_future *recv = recv_from(world, 0, buffers[0], 0);
		for (int polls = 1 << round % 12; polls > 0 && tutti_test(recv) == TUTTI_PENDING;
		     polls--)
			sched_yield();
		tutti_abort(recv);

		bool aborted = tutti_await(recv) != TUTTI_OK;
		if (aborted) {
			ramp_write(buffers[0], COUNT, 0, 0);
			CHECK_AWAIT(recv_from(world, 0, buffers[1], 0));
			CHECK_RAMP(buffers[0], COUNT, 0, 0);
		}
		CHECK_RAMP(buffers[aborted], COUNT, round, 1);
	}
	check_exchange(world, TUTTI_BACKEND_NCCL);
}

/* One end has launched, and the other has not, when the first gives up. */
static void abort_in_the_kernel(tutti_group *world, int quitter)
{
	int rank = this_rank(), launched = calls_of("ncclKernel");
	int32_t *buffer = ramp_on_device(COUNT, 4, !rank);

	if (rank != quitter)
		DRIVER(sim_block)("ncclGroupStart", 0);

	tutti_future *future = (rank ? recv_from : send_to)(world, !rank, buffer, 0);
	while (rank == quitter ? calls_of("ncclKernel") == launched : !DRIVER(sim_blocked)())
		CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
	if (rank == quitter) {
		tutti_abort(future);
		CHECK_FAILS(future, TUTTI_ABORTED, "");
	}
	meet_driving(world);
	DRIVER(sim_unblock)();
	if (quitter == 1) {
		CHECK_AWAIT(rank ? recv_from(world, 0, buffer, 0) : future);
		CHECK_RAMP(buffer, COUNT, 4, 1);
	} else if (rank == 1) {
		CHECK_FAILS(future, TUTTI_ABORTED, "rank 0");
	}
	device_free(buffer);
	check_exchange(world, TUTTI_BACKEND_NCCL);
}

CASE(messages, either_end_may_abort_after_the_launch, 2, OWN_GPUS, .simulated = "it blocks calls")
{
	abort_in_the_kernel(world, 0);
	abort_in_the_kernel(world, 1);
}

CASE(messages, a_failure_of_nccl_leaves_the_message_to_staging, 2, OWN_GPUS, .simulated = INJECTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 4, !this_rank());

	if (this_rank() == 0)
		DRIVER(sim_fail)("ncclKernel", 0, ncclRemoteError);
	expect_backend((this_rank() ? recv_from : send_to)(world, !this_rank(), buffer, 0),
		       TUTTI_BACKEND_STAGING);
	CHECK_RAMP(buffer, COUNT, 4, 1);
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));
}

CASE(messages, a_world_has_few_communicators_for_them, 2, OWN_GPUS, .simulated = COUNTS)
{
	tutti_group *groups[5];

	for (int i = 0; i < 5; i++) {
		CHECK_AWAIT(tutti_group_split(world, 0, 0, &groups[i], NULL));
		check_exchange(groups[i], i < 4 ? TUTTI_BACKEND_NCCL : TUTTI_BACKEND_STAGING);
	}
	meet_driving(world);
	tutti_group_release(groups[0]);
	check_exchange(groups[4], TUTTI_BACKEND_NCCL);
}
