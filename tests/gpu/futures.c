/* Events and streams as futures. */
#include "tests/gpu/cases.h"

#include <poll.h>
#include <time.h>

static CUevent event_on(CUstream stream)
{
	CUevent event;

	CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
	CU(cuEventRecord, event, stream);
	return event;
}

static void count_call(tutti_future *future, void *calls)
{
	CHECK_OK(tutti_test(future));
	++*(atomic_int *)calls;
}

static tutti_future *then_meet(tutti_future *first, void *world)
{
	(void)first;
	return tutti_barrier(world, NULL);
}

CASE(futures, they_compose, 2, .modes = BOTH_LOOPS | BOTH_PROGRESS)
{
	struct held held = hold_stream();
	CUevent event = event_on(held.stream);
	atomic_int calls = 0;
	tutti_future *both[] = {tutti_event_future(world, event),
				tutti_stream_future(world, held.stream)};
	tutti_future *made[] = {
		tutti_all(world, both, 2),
		tutti_any(world, both, 2),
		tutti_barrier(world, TUTTI_OPTIONS(.after = both[0])),
		tutti_then(both[1], then_meet, world),
	};

	CU(cuEventDestroy, event);
	CHECK_OK(tutti_on_done(both[0], count_call, &calls));
	let_streams_run();
	for (int i = 0; i < 4; i++)
		CHECK_STATUS(tutti_wait(made[i], 5), TUTTI_PENDING);
	CHECK_EQ(calls, 0);
	hold_open(held);
	for (int i = 0; i < 4; i++)
		CHECK_AWAIT(made[i]);
	CHECK_AWAIT(both[0]);
	CHECK_AWAIT(both[1]);
	CHECK_EQ(calls, 1);
}

CASE(futures, an_event_counts_as_it_was_at_the_call, 1)
{
	CUstream idle = stream_new();
	CUevent fresh;

	CU(cuEventCreate, &fresh, 0);
	CHECK_AWAIT(tutti_event_future(world, fresh));
	CHECK_FAILS(tutti_event_future(world, NULL), TUTTI_INVALID, "NULL");

	struct held held = hold_stream();
	CU(cuEventRecord, fresh, held.stream);

	tutti_future *future = tutti_event_future(world, fresh);
	CU(cuEventRecord, fresh, idle);
	CHECK_OK(tutti_stream_wait(future, idle));
	let_streams_run();
	CHECK_STATUS(tutti_test(future), TUTTI_PENDING);
	CHECK_EQ(DRIVER(cuStreamQuery)(idle), CUDA_ERROR_NOT_READY);
	hold_open(held);
	CHECK_AWAIT(future);
	CU(cuEventDestroy, fresh);
}

static double cpu_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* The kernel takes half a second or more, so a thread that spun would use five times the limit. */
CASE(futures, a_wait_spins_no_core, 1, .modes = BOTH_PROGRESS)
{
	CHECK_OK(tutti_stream_spin(NULL, 1));
	CHECK_AWAIT(tutti_stream_future(world, NULL));
	CHECK_OK(tutti_stream_spin(NULL, is_simulated() ? 500000000 : 1500000000));

	double before = cpu_seconds();
	CHECK_AWAIT(tutti_stream_future(world, NULL));
	CHECK_THAT(cpu_seconds() - before < 0.1, "it took %g s of CPU", cpu_seconds() - before);
}

CASE(futures, they_wake_the_applications_loop, 1, .modes = BOTH_PROGRESS)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	struct pollfd ready = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};
	atomic_int calls = 0;

	for (int i = 0; i < 40; i++) {
		CHECK_OK(tutti_stream_spin(NULL, 500000));

		tutti_future *future = tutti_stream_future(world, NULL);
		CHECK_OK(tutti_on_done(future, count_call, &calls));
		tutti_release(future);
	}
	while (calls < 40)
		if (poll(&ready, 1, -1) > 0)
			tutti_runtime_dispatch(runtime);
}

static void wait_inside(tutti_future *done, void *pending)
{
	CHECK_OK(tutti_stream_wait(done, NULL));
	CHECK_STATUS(tutti_stream_wait(pending, NULL), TUTTI_INVALID);
}

CASE(futures, a_stream_may_wait_for_any_future, 1)
{
	tutti_future *timer = tutti_timer(world, 5), *promise = tutti_promise(world);

	CHECK_OK(tutti_on_done(timer, wait_inside, promise));
	CHECK_OK(tutti_stream_wait(timer, NULL));
	CHECK_OK(tutti_test(timer));
	CHECK_AWAIT(timer);
	tutti_abort(promise);
	CHECK_STATUS(tutti_stream_wait(promise, NULL), TUTTI_ABORTED);
	CHECK_STATUS(tutti_stream_wait(NULL, NULL), TUTTI_INVALID);
	tutti_release(promise);
}

CASE(futures, an_abort_or_a_finalize_does_not_wait_for_the_stream, 1, .finalizes = true)
{
	struct held held = hold_stream();
	tutti_future *first = tutti_stream_future(world, held.stream);
	tutti_future *second = tutti_stream_future(world, held.stream);

	CHECK_STATUS(tutti_wait(first, 20), TUTTI_PENDING);
	CHECK_STATUS(tutti_test(second), TUTTI_PENDING);
	tutti_abort(first);
	CHECK_STATUS(tutti_test(first), TUTTI_ABORTED);
	CHECK_OK(tutti_finalize(world));
	CHECK_FAILS(second, TUTTI_ABORTED, "stream");
	tutti_release(first);
	hold_open(held);
	CHECK_OK(tutti_device_synchronize());
}
