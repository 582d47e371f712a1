/* The choice of NCCL, and the promises on it. */
#include "tests/gpu/cases.h"

#include <nccl.h>
#include <string.h>
#include <unistd.h>

enum {
	COUNT = 1000
};

CASE(nccl, it_is_chosen_for_each_operation, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 0, 0), host[COUNT] = {0};
	int rank = tutti_rank(world);

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	expect_backend(tutti_allreduce(world, buffer, buffer, COUNT, TUTTI_I32, TUTTI_AVG, NULL),
		       TUTTI_BACKEND_STAGING);
	expect_backend(sum_of(world, rank ? buffer : host, COUNT, NULL),
		       rank ? TUTTI_BACKEND_STAGING : TUTTI_BACKEND_HOST);
	if (rank == 1)
		CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_AUTO));
	CHECK_EQ(check_sum(world, 4 * MIB), TUTTI_BACKEND_NCCL);
	CHECK_STATUS(tutti_group_set_backend(world, TUTTI_BACKEND_HOST), TUTTI_INVALID);
}

CASE(nccl, an_average_of_one_rank_reaches_the_end_of_the_buffer, 1, OWN_GPUS)
{
	enum {
		ODD = 2 * 8192 + 1
	};
	int32_t *in = ramp_on_device(ODD, 0x3f000000, 1), *out = ramp_on_device(ODD, 0, 0);

	expect_backend(tutti_allreduce(world, in, out, ODD, TUTTI_F32, TUTTI_AVG, NULL),
		       TUTTI_BACKEND_NCCL);
	CHECK_RAMP(out, ODD, 0x3f000000, 1);
}

CASE(nccl, an_average_of_halves_keeps_the_largest_and_the_smallest, 3, OWN_GPUS)
{
	enum {
		HALVES = 300001
	};
	static uint16_t in[HALVES], out[HALVES];
	uint16_t *buffer = device_alloc(sizeof(in));

	for (size_t i = 0; i < HALVES; i++)
		in[i] = i % 150000 ? 1 : 0x7a00;
	copy_now(buffer, in, sizeof(in));
	expect_backend(tutti_allreduce(world, buffer, buffer, HALVES, TUTTI_F16, TUTTI_AVG, NULL),
		       TUTTI_BACKEND_STAGING);
	copy_now(out, buffer, sizeof(out));
	CHECK(memcmp(in, out, sizeof(in)) == 0);
}

CASE(nccl, a_group_that_demands_it_says_what_it_lacks, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 0, 0), one = 1;
	tutti_group *group;

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	CHECK_AWAIT(tutti_group_split(world, 0, -tutti_rank(world), &group, NULL));
	CHECK_EQ(tutti_group_backend(group), TUTTI_BACKEND_NCCL);
	expect_unsupported(
		tutti_allreduce(group, buffer, buffer, COUNT, TUTTI_I32, TUTTI_BOR, NULL),
		"bitwise");
	expect_unsupported(sum_of(group, tutti_rank(world) ? buffer : &one, 1, NULL),
			   "host memory");
	expect_backend(sum_of(group, &one, 1, NULL), TUTTI_BACKEND_HOST);
	CHECK_EQ(check_sum(group, COUNT), TUTTI_BACKEND_NCCL);
	tutti_group_release(group);
}

CASE(nccl, ranks_that_share_a_gpu_cannot_demand_it, 2)
{
	int32_t *buffer = ramp_on_device(COUNT, 0, 0);

	if (tutti_group_set_backend(world, TUTTI_BACKEND_NCCL) != TUTTI_OK) {
		CHECK_CONTAINS(tutti_last_error(), "NCCL");
		return;
	}
	for (int i = 0; i < 2; i++)
		expect_unsupported(sum_of(world, buffer, COUNT, NULL), "ranks 0 and 1 share a GPU");
}

/* Rank 0 only sends, so it is done, and in the end gone, before the others have called. */
CASE(nccl, a_rank_with_host_memory_may_be_far_ahead, 3, OWN_GPUS, .finalizes = true,
     .modes = BOTH_TRANSPORTS)
{
	enum {
		CALLS = 100
	};
	int32_t host = 0, *own = ramp_on_device(1, tutti_rank(world), 0), *all = device_alloc(12);
	bool ahead = tutti_rank(world) == 0;

	for (int turn = 0; turn < 2; turn++) {
		if (!ahead)
			gate_wait(turn, 1);
		for (int i = 0; i < (turn ? 1 : CALLS); i++)
			CHECK_AWAIT(tutti_gather(world, ahead ? &host : own, all, 1, TUTTI_I32, 2,
						 NULL));
		if (turn == 0 && ahead)
			gate_open(0);
		if (turn == 0)
			meet();
	}
	if (tutti_rank(world) == 2)
		CHECK_RAMP(all, 3, 0, 1);
	CHECK_OK(tutti_finalize(world));
	if (ahead)
		gate_open(1);
}

/* Rank 1 holds its negotiation alone for long enough to probe rank 0, which no longer knows the
 * call. */
CASE(nccl, a_rank_that_has_forgotten_the_call_declines_too, 3, OWN_GPUS)
{
	enum {
		CALLS = 70
	};
	int rank = tutti_rank(world);
	int32_t host = 0, *own = rank ? ramp_on_device(1, rank, 0) : &host, *all = device_alloc(12);

	gate_wait(0, rank);
	for (int i = 0; i < CALLS; i++) {
		tutti_future *gather = tutti_gather(world, own, all, 1, TUTTI_I32, 2, NULL);

		if (rank == 1 && i == 0) {
			CHECK_OK(tutti_wait(gather, TUTTI_FOREVER));
			gate_open(0);
		}
		CHECK_AWAIT(gather);
	}
	gate_open(0);
	if (rank == 2)
		CHECK_RAMP(all, 3, 0, 1);
	meet();
}

CASE(nccl, coalesced_calls_and_batches_are_one_group, 2, OWN_GPUS, .simulated = COUNTS)
{
	int32_t *a = ramp_on_device(COUNT, 1, 1), *b = ramp_on_device(COUNT, 2, 2);
	int32_t *c = device_alloc(sizeof(int32_t[2][COUNT]));
	tutti_part parts[] = {{a, a, COUNT}, {b, b, COUNT}};
	int peer = 1 - tutti_rank(world);
	tutti_message messages[] = {
		{TUTTI_KIND_SEND, a, COUNT, TUTTI_I32, peer, 1},
		{TUTTI_KIND_SEND, b, COUNT, TUTTI_I32, peer, 2},
		{TUTTI_KIND_RECV, c, COUNT, TUTTI_I32, peer, 2},
		{TUTTI_KIND_RECV, c + COUNT, COUNT, TUTTI_I32, peer, 1},
	};

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	CHECK_AWAIT(tutti_allreduce_coalesced(world, parts, 2, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_AWAIT(tutti_batch(world, messages, 4, NULL));
	CHECK_RAMP(c, COUNT, 4, 4);
	CHECK_RAMP(c + COUNT, COUNT, 2, 2);
	CHECK_EQ(calls_of("ncclAllReduce"), 2);
	CHECK_EQ(calls_of("ncclSend"), 2);
	CHECK_EQ(calls_of("ncclKernel"), 2);
	CHECK_EQ(calls_of("ncclCommInitRankConfig"), 1);

	messages[0].tag += (uint64_t)peer * 10;
	CHECK_FAILS(tutti_batch(world, messages, 4, NULL), TUTTI_MISMATCH,
		    "tags, counts and types");
	CHECK_EQ(calls_of("ncclKernel"), 2);
}

CASE(nccl, a_mismatch_is_found_before_the_launch, 2, OWN_GPUS)
{
	int32_t *in = ramp_on_device(COUNT, 1, 1), *out = ramp_on_device(COUNT, 0, 0);
	size_t rank = (size_t)tutti_rank(world);
	tutti_group *group;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &group, NULL));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_FAILS(tutti_allreduce(world, in, out, 10 + rank, TUTTI_I32, TUTTI_SUM, NULL),
		    TUTTI_MISMATCH, "count 11");
	CHECK_FAILS(tutti_alltoallv(group, in, (size_t[]){5, 5}, out, (size_t[]){5 + rank, 5},
				    TUTTI_I32, NULL),
		    TUTTI_MISMATCH, "for this pair");
	CHECK_RAMP(out, COUNT, 0, 0);
}

CASE(nccl, an_abort_before_the_launch_ends_one_operation, 2, OWN_GPUS)
{
	int32_t *first = ramp_on_device(COUNT, 1, 1), *second = ramp_on_device(COUNT, 1, 1);

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	if (tutti_rank(world) == 1) /* this arrives after the report of the abort */
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL));

	tutti_future *doomed = sum_of(world, first, COUNT, NULL);
	tutti_future *next = sum_of(world, second, COUNT, NULL);
	if (tutti_rank(world) == 0) {
		CHECK_EQ(tutti_future_backend(doomed), TUTTI_BACKEND_AUTO);
		tutti_abort(doomed);
		CHECK_STATUS(tutti_test(doomed), TUTTI_ABORTED);
		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 1, 0, NULL));
	}
	CHECK_FAILS(doomed, TUTTI_ABORTED, "by rank 0");
	CHECK_AWAIT(next);
	CHECK_RAMP(second, COUNT, 2, 2);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

/* Rank 1 hears nothing until its kernel has ended, with whatever the abort has left it. */
CASE(nccl, an_abort_after_the_launch_fails_the_pending_work_and_rebuilds, 2, OWN_GPUS,
     .modes = BOTH_TRANSPORTS | MODE_CALLER)
{
	int32_t *buffers[] = {ramp_on_device(COUNT, 1, 1), ramp_on_device(COUNT, 1, 1)};
	CUstream reader = stream_new();
	tutti_future *sums[2];

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);

	struct held held = hold_stream();
	if (tutti_rank(world) == 1)
		hold_open(held);
	for (int i = 0; i < 2; i++)
		sums[i] = sum_of(world, buffers[i], COUNT, TUTTI_OPTIONS(.stream = held.stream));
	CHECK_OK(tutti_stream_wait(sums[1], reader));
	let_ranks_talk(world); /* they must not take the start of their kernels for the end */
	meet();
	if (tutti_rank(world) == 0) {
		tutti_abort(sums[0]);
		CHECK_STATUS(tutti_wait(sums[0], 20), TUTTI_PENDING);
		hold_open(held);
	} else if (is_simulated()) {
		CHECK_OK(tutti_stream_synchronize(reader));
	}
	CHECK_FAILS(sums[0], TUTTI_ABORTED, "abort");
	CHECK_FAILS(sums[1], TUTTI_ABORTED, "abort");
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	if (is_simulated())
		CHECK_EQ(calls_of("ncclCommInitRankConfig"), 2);
}

CASE(nccl, a_kernel_that_hangs_times_out, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);

	struct held held = hold_stream();
	if (tutti_rank(world) == 0) {
		CHECK_FAILS(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.timeout_ms = 300)),
			    TUTTI_TIMEOUT, "after 300 ms");
		gate_open(0);
	} else {
		tutti_future *sum =
			sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));

		/* An abort on a real device may wait for the other rank's kernel. */
		if (is_simulated())
			gate_wait(0, 1);
		else
			tutti_wait(sum, 2000);
		hold_open(held);
		CHECK_FAILS(sum, TUTTI_ABORTED, "timed out");
	}
	hold_open(held);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

CASE(nccl, an_asynchronous_error_fails_the_operation, 3, OWN_GPUS, .simulated = INJECTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	bool unlucky = tutti_rank(world) == 2;

	if (unlucky)
		DRIVER(sim_fail)("ncclKernel", 0, ncclRemoteError);
	CHECK_FAILS(sum_of(world, buffer, COUNT, NULL), unlucky ? TUTTI_SYSTEM : TUTTI_ABORTED,
		    unlucky ? "NCCL error 6" : "by rank 2");
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

CASE(nccl, a_failed_init_leaves_staging_and_then_ipc, 3, OWN_GPUS, .simulated = INJECTS)
{
	bool unlucky = tutti_rank(world) == 1;

	if (unlucky)
		DRIVER(sim_fail)("ncclCommInit", 0, ncclSystemError);
	capture_stderr();
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	CHECK_EQ(strstr(captured_stderr(), "cannot use NCCL") != NULL, unlucky);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_IPC);
}

/* Rank 1 is lost between two operations, which leaves the communicators of the others intact. */
static tutti_group *lose_rank_1(tutti_group *group)
{
	tutti_group *rest;

	CHECK_EQ(check_sum(group, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_AWAIT(tutti_barrier(group, NULL));
	if (tutti_rank(group) == 1) {
		gate_wait_driving(group, tutti_size(group), tutti_size(group) - 1);
		kill_rank(this_rank());
	}
	gate_open(tutti_size(group));
	CHECK_FAILS(tutti_barrier(group, NULL), TUTTI_PEER_LOST, "");
	CHECK_AWAIT(tutti_group_shrink(group, &rest, NULL));
	tutti_group_release(group);
	return rest;
}

/* The world cannot be released, and the second group has been. */
CASE(nccl, survivors_shrink_the_communicator_too, 4, OWN_GPUS)
{
	CHECK_EQ(check_sum(lose_rank_1(lose_rank_1(world)), COUNT), TUTTI_BACKEND_NCCL);
	CHECK(!is_simulated() ||
	      (calls_of("ncclCommShrink") == 2 && calls_of("ncclCommInitRankConfig") == 1));
}

CASE(nccl, a_recovered_group_shrinks_and_a_grown_one_builds_anew, 3, OWN_GPUS)
{
	tutti_group *recovered, *grown;

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	meet_driving(world);
	if (this_rank() == 0)
		kill_rank(0);
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "");
	gate_open(0);
	gate_wait_driving(world, 0, 2);
	CHECK_AWAIT(tutti_group_recover(world, &recovered, NULL));
	CHECK_EQ(check_sum(recovered, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_AWAIT(tutti_group_grow(recovered, &grown, NULL));
	CHECK_EQ(check_sum(grown, COUNT), TUTTI_BACKEND_NCCL);
	CHECK(!is_simulated() ||
	      (calls_of("ncclCommShrink") == 1 && calls_of("ncclCommInitRankConfig") == 2));
}

/* The fourth process stands for rank 1, which is started again after its death. */
CASE(nccl, a_restarted_process_is_in_the_next_communicator, 4, OWN_GPUS, .joins = true,
     .finalizes = true)
{
	bool is_late = this_rank() == 3;
	tutti_config config = *TUTTI_CONFIG(.rank = is_late ? 1 : this_rank(), .world_size = 3,
					    .elastic = TUTTI_ELASTIC_ON);

	if (is_late)
		wait_until_gone(1);
	CHECK_OK(tutti_init(&config, &world));
	CHECK_EQ(tutti_joined_late(world), is_late);

	tutti_group *group = is_late ? world : lose_rank_1(world), *next;
	for (; tutti_size(group) < 3; group = next) {
		CHECK_EQ(check_sum(group, COUNT), TUTTI_BACKEND_NCCL);
		CHECK_AWAIT(tutti_group_changed(group));
		CHECK_AWAIT(tutti_group_grow(group, &next, NULL));
	}
	CHECK_EQ(check_sum(group, COUNT), TUTTI_BACKEND_NCCL);
	CHECK(!is_simulated() || calls_of("ncclCommShrink") == !is_late);
	CHECK_OK(tutti_finalize(world));
}

CASE(nccl, a_failed_shrink_is_followed_by_an_init, 3, OWN_GPUS, .simulated = INJECTS)
{
	tutti_group *rest = lose_rank_1(world);

	if (tutti_rank(rest) == 0)
		DRIVER(sim_fail)("ncclCommShrink", 0, ncclSystemError);
	capture_stderr();
	CHECK_EQ(check_sum(rest, COUNT), TUTTI_BACKEND_STAGING);
	CHECK_EQ(strstr(captured_stderr(), "ncclCommShrink failed") != NULL, tutti_rank(rest) == 0);
	CHECK_EQ(check_sum(rest, COUNT), TUTTI_BACKEND_NCCL);
}

CASE(nccl, survivors_shrink_and_go_on, 3, OWN_GPUS, .modes = BOTH_TRANSPORTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	CUstream reader = stream_new();
	tutti_group *rest;

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);

	struct held held = hold_stream();
	if (tutti_rank(world) != 0)
		hold_open(held);

	tutti_future *sum = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));
	CHECK_OK(tutti_stream_wait(sum, reader));
	meet();
	if (tutti_rank(world) == 0)
		kill_rank(0);
	CHECK_FAILS(sum, TUTTI_PEER_LOST, "rank 0");
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_EQ(tutti_size(rest), 2);
	CHECK_EQ(check_sum(rest, COUNT), TUTTI_BACKEND_NCCL);
}

CASE(nccl, launches_keep_the_order_of_the_calls_across_groups, 2, OWN_GPUS)
{
	int32_t *first = ramp_on_device(COUNT, 1, 1), *second = ramp_on_device(COUNT, 1, 1);
	tutti_future *promise = tutti_promise(world);
	tutti_group *other;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &other, NULL));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_EQ(check_sum(other, COUNT), TUTTI_BACKEND_NCCL);

	tutti_future *early = sum_of(world, first, COUNT, TUTTI_OPTIONS(.after = promise));
	tutti_future *late = sum_of(other, second, COUNT, NULL);
	CHECK_STATUS(tutti_wait(late, 50), TUTTI_PENDING);
	CHECK_RAMP(second, COUNT, 1, 1);
	meet();
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	CHECK_AWAIT(late);
	CHECK_AWAIT(early);
	CHECK_RAMP(first, COUNT, 2, 2);
	CHECK_RAMP(second, COUNT, 2, 2);
	tutti_release(promise);
}

CASE(nccl, an_unchecked_launch_waits_for_no_other_rank, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), host[COUNT] = {0};
	int rank = tutti_rank(world);

	CHECK_OK(tutti_group_check_launches(world, false));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	if (rank == 1)
		gate_wait(0, 1);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	CHECK_OK(tutti_stream_wait(sum, NULL));
	gate_open(0);
	CHECK_AWAIT(sum);
	CHECK_RAMP(buffer, COUNT, 2, 2);

	if (rank == 1)
		gate_wait(1, 1);
	sum = sum_of(world, rank ? host : buffer, COUNT, NULL);
	if (rank == 0)
		CHECK_OK(tutti_stream_wait(sum, NULL));
	gate_open(1);
	expect_unsupported(sum, "launched on NCCL");
	CHECK(tutti_await(sum_of(world, buffer, COUNT, NULL)) == TUTTI_ABORTED);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

static void cache_a_pinned_block(void)
{
	void *cached;

	CHECK_OK(tutti_pinned_alloc(100, &cached));
	CHECK_OK(tutti_pinned_free(cached, NULL));
	CHECK_OK(tutti_device_synchronize());
}

CASE(nccl, pinned_memory_is_not_freed_under_a_kernel, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	CUstream reader = stream_new();

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	cache_a_pinned_block();

	struct held held = hold_stream();
	tutti_future *sum = sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = held.stream));
	CHECK_OK(tutti_stream_wait(sum, reader));
	CHECK_OK(tutti_pinned_trim());
	CHECK(tutti_pinned_bytes() > 0);
	hold_open(held);
	CHECK_AWAIT(sum);
	CHECK_OK(tutti_pinned_trim());
	CHECK_EQ(tutti_pinned_bytes(), 0);
}

static void *trim(void *arg)
{
	CHECK_OK(tutti_pinned_trim());
	return arg;
}

/* Unchecked, so that the call itself gets as far as the launch. */
CASE(nccl, a_free_holds_up_the_launch_and_not_the_loop, 2, OWN_GPUS, .simulated = COUNTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), one = 1;
	pthread_t trimmer;

	CHECK_OK(tutti_group_check_launches(world, false));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	cache_a_pinned_block();

	struct held held = hold_stream();
	CHECK_EQ(pthread_create(&trimmer, NULL, trim, NULL), 0);
	while (!calls_of("cuMemFreeHost"))
		usleep(1000);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	CHECK_AWAIT(sum_of(world, &one, 1, NULL));
	CHECK_STATUS(tutti_wait(sum, 20), TUTTI_PENDING);
	CHECK_EQ(calls_of("ncclAllReduce"), 1);
	hold_open(held);
	CHECK_AWAIT(sum);
	CHECK_RAMP(buffer, COUNT, 2, 2);
	CHECK_EQ(pthread_join(trimmer, NULL), 0);
}

static void *sum_on_both(void *arg)
{
	tutti_group **groups = arg;

	CHECK_OK(tutti_device_set(tutti_rank(groups[0]) % tutti_device_count()));
	for (int i = 0; i < 4; i++)
		CHECK_EQ(check_sum(groups[i % 2], COUNT), TUTTI_BACKEND_NCCL);
	return NULL;
}

CASE(nccl, threads_that_come_and_go_may_launch_on_any_group, 2, OWN_GPUS, .modes = BOTH_PROGRESS,
     .environment = "TUTTI_SIM_NCCL_VERSION=22501")
{
	tutti_group *groups[2] = {world};
	pthread_t thread;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &groups[1], NULL));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(pthread_create(&thread, NULL, sum_on_both, groups), 0);
		CHECK_EQ(pthread_join(thread, NULL), 0);
	}
}

/* Rank 0 launches alone, so only an abort can end its kernels. One that touched a freed buffer
 * would end the process. */
static void lose_track(tutti_group *world, int gate, const char *call, int skip)
{
	int32_t *buffers[] = {ramp_on_device(COUNT, 1, 1), ramp_on_device(COUNT, 1, 1)};
	CUstream reader = stream_new();
	bool alone = tutti_rank(world) == 0;
	tutti_future *sums[2];

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_OK(tutti_group_check_launches(world, !alone));
	if (!alone)
		gate_wait(gate, 1);
	sums[0] = sum_of(world, buffers[0], COUNT, NULL);
	if (alone) {
		CHECK_OK(tutti_stream_wait(sums[0], reader));
		DRIVER(sim_fail)(call, skip, CUDA_ERROR_UNKNOWN);
	}
	sums[1] = sum_of(world, buffers[1], COUNT, NULL);
	if (alone) { /* it may have been posted after the abort */
		CHECK(tutti_wait(sums[0], TUTTI_FOREVER) > TUTTI_PENDING);
		CHECK(!DRIVER(sim_spare)());
		tutti_abort(sums[1]);
	}
	for (int i = 0; i < 2; i++) {
		CHECK(tutti_await(sums[i]) > TUTTI_PENDING);
		device_free(buffers[i]);
	}
	gate_open(gate);
	CHECK_OK(tutti_group_check_launches(world, true));
}

CASE(nccl, a_kernel_without_a_fence_is_aborted_and_not_awaited, 2, OWN_GPUS, .simulated = INJECTS,
     .modes = BOTH_PROGRESS)
{
	lose_track(world, 0, "cuEventRecord", 1);
	lose_track(world, 1, "cuEventQuery", 0);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

CASE(nccl, calls_without_buffers_build_nothing, 2, OWN_GPUS, .simulated = COUNTS)
{
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	CU(cuCtxSetCurrent, NULL);
	expect_backend(tutti_batch(world, NULL, 0, NULL), TUTTI_BACKEND_NCCL);
	expect_backend(sum_of(world, NULL, 0, NULL), TUTTI_BACKEND_NCCL);
	CHECK_EQ(calls_of("ncclCommInitRankConfig"), 0);
	CHECK_OK(tutti_device_set(tutti_rank(world) % tutti_device_count()));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
}

/* Rank 0 sends to rank 1, and rank 2 takes part from that device, with no messages. */
static tutti_future *batch_beside(tutti_group *world, int32_t *buffer, int device)
{
	int rank = tutti_rank(world);
	tutti_message message = {
		rank ? TUTTI_KIND_RECV : TUTTI_KIND_SEND, buffer, COUNT, TUTTI_I32, !rank, 0};

	CHECK_OK(tutti_device_set(rank == 2 ? device : rank));

	tutti_future *batch = tutti_batch(world, &message, rank < 2, NULL);
	CHECK_OK(tutti_device_set(rank));
	return batch;
}

CASE(nccl, a_guessed_device_gives_way_to_the_real_one, 3, OWN_GPUS, .devices = 4,
     .simulated = COUNTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	CHECK_OK(tutti_group_check_launches(world, false));
	expect_unsupported(batch_beside(world, buffer, 0), "ranks 0 and 2 share a GPU");
	CHECK_AWAIT(batch_beside(world, buffer, 3));
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CHECK_AWAIT(batch_beside(world, buffer, 0));
	CHECK_EQ(calls_of("ncclCommInitRankConfig"), 2);
}

CASE(nccl, no_kernel_starts_before_the_ranks_have_met, 2, OWN_GPUS, .simulated = COUNTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	if (tutti_rank(world) == 1)
		gate_wait(0, 1);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	if (tutti_rank(world) == 0) {
		CHECK_STATUS(tutti_wait(sum, 50), TUTTI_PENDING);
		CHECK_EQ(tutti_future_backend(sum), TUTTI_BACKEND_AUTO);
		CHECK_EQ(calls_of("ncclAllReduce"), 1);
		gate_open(0);
	}
	CHECK_AWAIT(sum);
}

CASE(nccl, the_variable_chooses_the_backend, 2, OWN_GPUS, .environment = "TUTTI_BACKEND= Staging")
{
	CHECK_EQ(tutti_group_backend(world), TUTTI_BACKEND_STAGING);
	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_STAGING);
}

#define NCCL(name, ...) CHECK_EQ(FROM("libnccl.so.2", name)(__VA_ARGS__), ncclSuccess)

/* Rank 1 launches Tutti's kernel first in any case. Rank 0 would launch its own first, if Tutti's
 * call returned before the ranks had met. */
CASE(nccl, launches_keep_their_place_among_the_programs_own, 2, OWN_GPUS,
     .environment = "NCCL_LAUNCH_ORDER_IMPLICIT=1")
{
	int32_t *first = ramp_on_device(COUNT, 1, 1), *second = ramp_on_device(COUNT, 2, 2);
	ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
	CUstream stream = stream_new();
	int rank = tutti_rank(world);
	ncclUniqueId id;
	ncclComm_t own;

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	NCCL(ncclGetUniqueId, &id);
	CHECK_AWAIT(tutti_broadcast(world, &id, sizeof(id), TUTTI_U8, 0, NULL));
	config.blocking = 1;
	NCCL(ncclCommInitRankConfig, &own, 2, id, rank, &config);
	NCCL(ncclAllReduce, second, second, COUNT, ncclInt32, ncclSum, own, stream);
	CHECK_OK(tutti_stream_synchronize(stream));
	if (rank == 1)
		CHECK_AWAIT(tutti_timer(world, 50));

	tutti_future *sum = sum_of(world, first, COUNT, NULL);
	CHECK_EQ(tutti_future_backend(sum), TUTTI_BACKEND_NCCL);
	if (rank == 1)
		CHECK_OK(tutti_stream_wait(sum, NULL));
	NCCL(ncclAllReduce, second, second, COUNT, ncclInt32, ncclSum, own, stream);
	CHECK_AWAIT(sum);
	CHECK_OK(tutti_stream_synchronize(stream));
	CHECK_RAMP(first, COUNT, 2, 2);
	CHECK_RAMP(second, COUNT, 8, 8);

	tutti_future *timer = tutti_timer(world, 1);
	CHECK_AWAIT(sum_of(world, first, COUNT, TUTTI_OPTIONS(.after = timer)));
	CHECK_RAMP(first, COUNT, 4, 4);
	tutti_release(timer);
	meet();
	NCCL(ncclCommAbort, own);
}

/* Every type's bits are drawn at random, and so include NaN, both zeros and subnormal numbers. */
CASE(nccl, minimum_and_maximum_of_floats_have_the_hosts_bits, 3, OWN_GPUS)
{
	for (tutti_type type = TUTTI_F16; type <= TUTTI_F64; type++)
		for (tutti_op op = TUTTI_MIN; op <= TUTTI_MAX; op++)
			check_hosts_bits(world, type, op, TUTTI_BACKEND_NCCL);
}
