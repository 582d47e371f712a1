/* Collectives over CUDA IPC. reference.c has their forms. */
#include "tests/gpu/cases.h"

#define ON_IPC SHARED_GPU, .environment = "TUTTI_BACKEND=ipc"

enum {
	COUNT = 1000
};

CASE(ipc, it_takes_over_when_ranks_share_a_gpu, 2, SHARED_GPU)
{
	int32_t host[COUNT] = {0};

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	CHECK_OK(tutti_pinned_trim());

	size_t pinned = tutti_pinned_bytes();
	CHECK_EQ(check_sum(world, MIB), TUTTI_BACKEND_IPC);
	CHECK_EQ(tutti_pinned_bytes(), pinned);
	expect_backend(sum_of(world, this_rank() ? ramp_on_device(COUNT, 0, 0) : host, COUNT, NULL),
		       this_rank() ? TUTTI_BACKEND_STAGING : TUTTI_BACKEND_HOST);
}

CASE(ipc, ranks_that_want_different_backends_use_staging, 2, OWN_GPUS)
{
	if (this_rank() == 1)
		CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_IPC));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
}

CASE(ipc, ranks_may_be_threads, 3, SHARED_GPU, .threads = true)
{
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_IPC));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_IPC);
}

CASE(ipc, every_reduction_has_the_hosts_bits, 3, ON_IPC)
{
	for (tutti_type type = TUTTI_F16; type <= TUTTI_BOOL; type++)
		for (tutti_op op = TUTTI_SUM; op <= (type <= TUTTI_F64 ? TUTTI_MAX : TUTTI_BXOR);
		     op++)
			if (op != TUTTI_AVG)
				check_hosts_bits(world, type, op, TUTTI_BACKEND_IPC);
}

CASE(ipc, sums_follow_the_hosts_order, 7, ON_IPC)
{
	tutti_group *group;

	for (int size = 4; size <= 7; size++) {
		CHECK_AWAIT(tutti_group_split(world, this_rank() >= size, 0, &group, NULL));
		if (this_rank() < size)
			check_hosts_bits(group, TUTTI_F16, TUTTI_SUM, TUTTI_BACKEND_IPC);
		tutti_group_release(group);
	}
}

/* Rank 0 has only small blocks, and so a small workspace, which the others' blocks outgrow. */
CASE(ipc, large_blocks_pass_in_pieces, 3, ON_IPC)
{
	size_t rank = (size_t)this_rank(), large = 500001, counts[3] = {1, 1, 1};

	if (rank)
		counts[3 - rank] = large;

	size_t total = counts[0] + counts[1] + counts[2], start = rank == 1 ? 2 : 1;
	int32_t *in = device_alloc(total * 4), *out = ramp_on_device(total, 0, 0);
	if (rank)
		ramp_write(in + start, large, (int32_t)rank, 1);
	expect_backend(tutti_alltoallv(world, in, counts, out, counts, TUTTI_I32, NULL),
		       TUTTI_BACKEND_IPC);
	if (rank)
		CHECK_RAMP(out + start, large, 3 - (int32_t)rank, 1);
	if (full_run() || !is_simulated())
		CHECK_EQ(check_sum(world, 9 * MIB), TUTTI_BACKEND_IPC);
}

CASE(ipc, an_operation_waits_for_its_stream_and_holds_up_no_other, 2, ON_IPC,
     .simulated = "real streams may share a queue")
{
	int32_t *source = ramp_on_device(COUNT, 1, 1), *buffer = ramp_on_device(COUNT, 0, 0);

	check_sum(world, COUNT);

	struct held held = hold_stream();
	copy_later(buffer, source, sizeof(int32_t[COUNT]), held.stream);

	tutti_future *slow = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_IPC);
	CHECK_STATUS(tutti_test(slow), TUTTI_PENDING);
	hold_open(held);
	expect_backend(slow, TUTTI_BACKEND_IPC);
	CHECK_RAMP(buffer, COUNT, 2, 2);
}

CASE(ipc, more_operations_than_workspaces, 2, ON_IPC)
{
	enum {
		OPERATIONS = 200
	};
	int32_t *buffers = ramp_on_device(OPERATIONS, 1, 1);
	tutti_future *sums[OPERATIONS];

	for (int i = 0; i < OPERATIONS; i++)
		sums[i] = sum_of(world, buffers + i, 1, NULL);
	for (int i = 0; i < OPERATIONS; i++)
		CHECK_AWAIT(sums[i]);
	CHECK_RAMP(buffers, OPERATIONS, 2, 2);
	CHECK_EQ(check_sum(world, MIB), TUTTI_BACKEND_IPC); /* in a small workspace */
}

CASE(ipc, devices_that_cannot_reach_each_other_use_staging, 2, OWN_GPUS, .simulated = INJECTS,
     .devices = 2, .environment = "TUTTI_SIM_NO_PEERS=1")
{
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_IPC));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	CHECK(calls_of("cuIpcOpenMemHandle_v2") <= 1);
}

CASE(ipc, a_lack_of_device_memory_stages_one_operation, 2, ON_IPC, .simulated = INJECTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	if (this_rank() == 1)
		DRIVER(sim_fail)("cuMemAlloc", 0, CUDA_ERROR_OUT_OF_MEMORY);
	expect_backend(sum_of(world, buffer, COUNT, NULL), TUTTI_BACKEND_STAGING);
	CHECK_RAMP(buffer, COUNT, 2, 2);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_IPC);
}

/* Rank 0 gives up while rank 1 has yet to read its workspace, and fills that with other data. */
CASE(ipc, a_workspace_that_is_reused_spoils_no_success, 3, ON_IPC, .simulated = "it blocks calls",
     .modes = MODE_CALLER)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), *other = ramp_on_device(COUNT, 5, 5);
	tutti_group *with_1, *with_2;

	CHECK_AWAIT(tutti_group_split(world, this_rank() == 2, 0, &with_1, NULL));
	CHECK_AWAIT(tutti_group_split(world, this_rank() == 1, 0, &with_2, NULL));
	if (this_rank() == 1)
		DRIVER(sim_block)("cuLaunchKernel", 0);

	tutti_future *sum = this_rank() < 2 ? sum_of(with_1, buffer, COUNT, NULL) : NULL;
	if (this_rank() == 1) {
		await_blocked_call(world);
		gate_open(0);
		gate_wait(1, 1);
		DRIVER(sim_unblock)();
		CHECK_FAILS(sum, TUTTI_ABORTED, "rank 0");
		return;
	}
	gate_wait_driving(world, 0, 1);
	if (sum) {
		tutti_wait(sum, 20);
		tutti_abort(sum);
		CHECK_FAILS(sum, TUTTI_ABORTED, "");
	}
	expect_backend(sum_of(with_2, other, COUNT, NULL), TUTTI_BACKEND_IPC);
	gate_open(1);
}

CASE(ipc, calls_that_differ_are_a_mismatch, 2, ON_IPC)
{
	int32_t *in = ramp_on_device(COUNT, 1, 1), *out = ramp_on_device(COUNT, 0, 0);

	CHECK_FAILS(tutti_alltoallv(world, in, (size_t[]){5, 5}, out,
				    (size_t[]){5 + (size_t)this_rank(), 5}, TUTTI_I32, NULL),
		    TUTTI_MISMATCH, "for this pair");
	CHECK_RAMP(out, COUNT, 0, 0);
}

CASE(ipc, survivors_of_a_rank_whose_memory_is_mapped_go_on, 3, ON_IPC)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	tutti_group *rest;

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_IPC);
	meet_driving(world);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	if (this_rank() == 0)
		kill_rank(0);
	tutti_await(sum);
	CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), TUTTI_PEER_LOST, "rank 0");
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_EQ(check_sum(rest, COUNT), TUTTI_BACKEND_IPC);
}
