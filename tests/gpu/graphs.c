/* Operations in and beside the capture of a CUDA graph. */
#include "tests/gpu/cases.h"

enum {
	COUNT = 5000
};

static void end_capture(CUstream stream)
{
	CUgraph graph;

	CU(cuStreamEndCapture, stream, &graph);
	CU(cuGraphDestroy, graph);
}

static CUgraphExec instantiate(CUstream stream)
{
	CUgraphExec instance;
	CUgraph graph;

	CU(cuStreamEndCapture, stream, &graph);
	CU(cuGraphInstantiate, &instance, graph, 0);
	CU(cuGraphDestroy, graph);
	return instance;
}

/* The ramps are valid floats, whose order is that of their bits. */
CASE(graphs, collectives_on_nccl_are_replayed, 2, OWN_GPUS, .modes = BOTH_PROGRESS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1),
		*own = ramp_on_device(COUNT, tutti_rank(world), 1);
	int32_t *most = ramp_on_device(COUNT, 0, 0);
	CUstream stream = stream_new();

	CHECK_OK(tutti_stream_set(stream));
	CHECK_AWAIT(tutti_allreduce(world, buffer, buffer, COUNT, TUTTI_F32, TUTTI_MAX, NULL));
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);

	tutti_future *sum = sum_of(world, buffer, COUNT, NULL);
	CHECK_OK(tutti_test(sum));
	CHECK_OK(tutti_stream_wait(sum, NULL));
	expect_backend(sum, TUTTI_BACKEND_NCCL);
	CHECK_AWAIT(tutti_allreduce(world, own, most, COUNT, TUTTI_F32, TUTTI_MAX, NULL));

	CUgraphExec instance = instantiate(stream);
	CHECK_RAMP(buffer, COUNT, 1, 1);
	for (int i = 0; i < 3; i++)
		CU(cuGraphLaunch, instance, stream);
	CHECK_AWAIT(sum_of(world, buffer, COUNT, NULL));
	CHECK_RAMP(buffer, COUNT, 16, 16);
	CHECK_RAMP(most, COUNT, 1, 1);
	CU(cuGraphExecDestroy, instance);
}

CASE(graphs, calls_are_compared_at_the_capture, 2, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	CUstream stream = stream_new();
	int rank = tutti_rank(world);

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	expect_unsupported(
		sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = rank ? stream : NULL)),
		"only some ranks");
	CHECK_FAILS(sum_of(world, buffer, 10 + (size_t)rank, TUTTI_OPTIONS(.stream = stream)),
		    TUTTI_MISMATCH, "count 11");
	end_capture(stream);
}

CASE(graphs, a_failure_is_reported_while_a_graph_exists, 2, OWN_GPUS, .simulated = INJECTS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	CUstream stream = stream_new();

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CHECK_AWAIT(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = stream)));

	CUgraphExec instance = instantiate(stream);
	DRIVER(sim_fail)("ncclGroupEnd", 0, 3);
	CHECK(tutti_await(sum_of(world, buffer, COUNT, NULL)) > TUTTI_PENDING);
	CU(cuGraphExecDestroy, instance);
}

CASE(graphs, finalize_does_not_wait_for_a_graph, 1, OWN_GPUS, .finalizes = true)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), *out = ramp_on_device(COUNT, 0, 0);
	CUstream stream = stream_new();

	CHECK_EQ(check_sum(world, COUNT), TUTTI_BACKEND_NCCL);
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CHECK_AWAIT(tutti_allreduce(world, buffer, out, COUNT, TUTTI_I32, TUTTI_SUM,
				    TUTTI_OPTIONS(.stream = stream)));

	CUgraphExec instance = instantiate(stream);
	CHECK_OK(tutti_finalize(world));
	CU(cuGraphExecDestroy, instance);
}

/* None of the refusals may break the capture. */
CASE(graphs, all_else_is_refused, 1, OWN_GPUS)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1), host = 0;
	tutti_future *promise = tutti_promise(world);
	CUstream stream;

	CU(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
	check_sum(world, COUNT);
	CHECK_OK(tutti_random_bits((uint32_t *)buffer, 4, stream));
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);

	const tutti_options *options = TUTTI_OPTIONS(.stream = stream);
	tutti_future *refused[] = {
		tutti_allreduce(world, buffer, buffer, COUNT, TUTTI_I32, TUTTI_BOR, options),
		tutti_send(world, buffer, COUNT, TUTTI_I32, 0, 0, options),
		sum_of(world, &host, 1, options),
		sum_of(world, buffer, COUNT,
		       NULL), /* the default stream waits for a blocking one */
		sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = stream, .after = promise)),
		tutti_barrier(world, options),
		tutti_stream_future(world, stream)};
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	for (size_t i = 0; i < sizeof(refused) / sizeof(refused[0]); i++)
		CHECK_FAILS(refused[i], TUTTI_UNSUPPORTED, "graph");
	tutti_release(promise);
	CHECK_STATUS(tutti_random_bits((uint32_t *)buffer, 4, stream), TUTTI_UNSUPPORTED);
	CHECK_STATUS(tutti_stream_synchronize(stream), TUTTI_UNSUPPORTED);
	end_capture(stream);
}

CASE(graphs, a_captured_event_is_refused, 1)
{
	CUstream stream = stream_new();
	CUevent event;
	CUgraph graph;

	CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
	CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
	CU(cuEventRecord, event, stream);
	CHECK_FAILS(tutti_event_future(world, event), TUTTI_UNSUPPORTED, "graph");
	if (DRIVER(cuStreamEndCapture)(stream, &graph) == CUDA_SUCCESS)
		CU(cuGraphDestroy, graph);
	CU(cuEventDestroy, event);
}

CASE(graphs, a_captured_stream_waits_on_the_host_for_earlier_work, 1)
{
	CUstream captured = stream_new(), busy = stream_new();

	CHECK_OK(tutti_stream_spin(busy, 50000000));

	tutti_future *earlier = tutti_stream_future(world, busy);
	CU(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CHECK_OK(tutti_stream_wait(earlier, captured));
	CHECK_OK(tutti_test(earlier));
	end_capture(captured);
	tutti_release(earlier);
}

static void check_capture_is_undisturbed(tutti_group *world, tutti_backend backend)
{
	int32_t *buffer = ramp_on_device(COUNT, 1, 1);
	CUstream captured = stream_new(), stream = stream_new();
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

	CHECK_EQ(check_sum(world, 1), backend);
	CU(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CHECK_AWAIT(sum_of(world, buffer, COUNT, TUTTI_OPTIONS(.stream = stream)));
	CHECK_AWAIT(tutti_stream_future(world, stream));
	end_capture(captured);
	CHECK_RAMP(buffer, COUNT, 2, 2);
	CU(cuThreadExchangeStreamCaptureMode, &mode);
	CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CASE(graphs, staging_goes_on_beside_a_capture, 2, .modes = BOTH_PROGRESS)
{
	check_capture_is_undisturbed(world, TUTTI_BACKEND_STAGING);
}

CASE(graphs, nccl_goes_on_beside_a_capture, 2, OWN_GPUS)
{
	check_capture_is_undisturbed(world, TUTTI_BACKEND_NCCL);
}
