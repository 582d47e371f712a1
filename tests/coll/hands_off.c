/* Done means hands off: nobody touches the buffers of a future that is done, whatever its outcome,
 * and nobody ever writes an input. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>
#include <sys/mman.h>

TestSuite(hands_off, .timeout = 300);

static const size_t counts[] = {SMALL, 2000, MEDIUM, LARGE};

static uint32_t *map_payload(size_t count, int rank, int protection)
{
	size_t bytes = count * sizeof(uint32_t);
	uint32_t *data =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(data != MAP_FAILED);
	payload_fill(data, count, rank, count);
	CHECK_EQ(mprotect(data, bytes, protection), 0);
	return data;
}

/* Unlike munmap, it keeps the addresses from being used again, so that any later touch faults. */
static void take_away(uint32_t *data, size_t count)
{
	CHECK(mmap(data, count * sizeof(*data), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		   -1, 0) == data);
}

static void unmap_what_is_done(tutti_group *world)
{
	int rank = this_rank(), left = (rank + job_size() - 1) % job_size();

	for (size_t i = 0; i < LENGTH(counts); i++) {
		size_t n = counts[i];
		uint32_t *in = map_payload(n, rank, PROT_READ);
		uint32_t *out = map_payload(n, POISON, PROT_READ | PROT_WRITE);

		CHECK_AWAIT(tutti_allreduce(world, in, out, n, TUTTI_U32, TUTTI_SUM, NULL));
		take_away(in, n);
		CHECK_PAYLOAD(out, n, SUM_OF_ALL, n);

		in = map_payload(n, rank, PROT_READ);
		tutti_future *recv = tutti_recv(world, out, n, TUTTI_U32, left, 0, NULL);
		CHECK_AWAIT(tutti_send(world, in, n, TUTTI_U32, (rank + 1) % job_size(), 0, NULL));
		take_away(in, n);
		CHECK_AWAIT(recv);
		CHECK_PAYLOAD(out, n, left, n);
		take_away(out, n);

		out = map_payload(n, rank, rank == 1 ? PROT_READ : PROT_READ | PROT_WRITE);
		CHECK_AWAIT(tutti_broadcast(world, out, n, TUTTI_U32, 1, NULL));
		CHECK_PAYLOAD(out, n, 1, n);
		take_away(out, n);
	}
}

Test(hands_off, inputs_may_be_read_only_and_buffers_unmapped_once_done)
{
	RUN(3, unmap_what_is_done, .modes = EVERY_MODE);
}

static void overwrite_shared_memory(tutti_group *world)
{
	uint32_t *in = tutti_alloc(world, LARGE * sizeof(*in));
	uint32_t *out = tutti_alloc(world, LARGE * sizeof(*out));

	CHECK(in && out);
	for (size_t i = 0; i < LENGTH(counts); i++) {
		payload_fill(in, counts[i], this_rank(), i);
		CHECK_AWAIT(tutti_allreduce(world, in, out, counts[i], TUTTI_U32, TUTTI_SUM, NULL));
		payload_fill(in, counts[i], POISON, i);
		CHECK_PAYLOAD(out, counts[i], SUM_OF_ALL, i);

		payload_fill(out, counts[i], this_rank(), i);
		CHECK_AWAIT(tutti_broadcast(world, out, counts[i], TUTTI_U32, 0, NULL));
		if (this_rank() != 0)
			CHECK_PAYLOAD(out, counts[i], 0, i);
		payload_fill(out, counts[i], POISON, i);
	}
	tutti_free(world, in);
	tutti_free(world, out);
}

Test(hands_off, memory_that_peers_read_in_place_may_be_overwritten_once_done)
{
	RUN(3, overwrite_shared_memory, .modes = EVERY_MODE);
}

enum flight {
	ALLREDUCE,
	BROADCAST,
	MESSAGE,
	FLIGHTS
};

static tutti_future *launch(tutti_group *world, enum flight flight, uint32_t *data, size_t tag)
{
	if (flight == ALLREDUCE)
		return tutti_allreduce(world, data, data, LARGE, TUTTI_U32, TUTTI_SUM, NULL);
	if (flight == BROADCAST)
		return tutti_broadcast(world, data, LARGE, TUTTI_U32, 0, NULL);
	if (this_rank() == 0)
		return tutti_send(world, data, LARGE, TUTTI_U32, 1, tag, NULL);
	return tutti_recv(world, data, LARGE, TUTTI_U32, 0, tag, NULL);
}

/* Rank 1 opens the gate once the element at `mark` has changed, and so the data is on the move. */
static void drive_until_moving(tutti_future *future, const volatile uint32_t *mark, uint32_t old,
			       int round)
{
	while (tutti_test(future) == TUTTI_PENDING && gate_count(0) <= round)
		if (this_rank() == 1 && *mark != old)
			break;
	if (this_rank() == 1)
		gate_open(0);
}

static void abort_one_flight(tutti_group *world, uint32_t *data, int round)
{
	enum flight flight = round % FLIGHTS;
	bool aborts = this_rank() == round / FLIGHTS % 2;
	size_t mark = (size_t)(round / FLIGHTS / 2) * 7919 % LARGE;

	payload_fill(data, LARGE, this_rank(), round);
	uint32_t old = data[mark];
	meet_driving(world);

	tutti_future *future = launch(world, flight, data, round);
	drive_until_moving(future, &data[mark], old, round);
	if (aborts)
		tutti_abort(future);

	tutti_status status = tutti_await(future);
	if (status != TUTTI_OK)
		CHECK_STATUS(status, TUTTI_ABORTED);
	else
		CHECK_PAYLOAD(data, LARGE, flight == ALLREDUCE ? SUM_OF_ALL : 0, round);
	payload_fill(data, LARGE, POISON, round);
	meet_driving(world);
	CHECK_WORKS(world);
	CHECK_PAYLOAD(data, LARGE, POISON, round);
}

static void abort_in_flight(tutti_group *world)
{
	uint32_t *ordinary = payload_new(LARGE, POISON, 0);
	uint32_t *shared = tutti_alloc(world, LARGE * sizeof(*shared));

	CHECK(shared);
	for (int round = 0; round < (full_run() ? 40 : 2) * 2 * FLIGHTS; round++)
		abort_one_flight(world, round / (2 * FLIGHTS) % 2 ? shared : ordinary, round);
	free(ordinary);
}

Test(hands_off, an_abort_in_mid_transfer_frees_the_buffer_and_spoils_no_result)
{
	RUN(2, abort_in_flight, .modes = EVERY_MODE);
}

/* Rank 0's data is stuck in the link when it aborts, and can move only after its buffer is gone. */
static void abort_with_a_full_link(tutti_group *world)
{
	uint32_t *data = map_payload(LARGE, this_rank(), PROT_READ | PROT_WRITE);

	CHECK_WORKS(world);
	meet_driving(world);
	if (this_rank() == 0)
		wait_until_stopped(1);

	tutti_future *future = launch(world, ALLREDUCE, data, 0);
	if (this_rank() == 1) {
		CHECK_STATUS(tutti_wait(future, 5), TUTTI_PENDING);
		stop_rank(1);
	} else {
		CHECK_STATUS(tutti_wait(future, 20), TUTTI_PENDING);
		tutti_abort(future);
	}
	CHECK_FAILS(future, TUTTI_ABORTED, "");
	take_away(data, LARGE);
	if (this_rank() == 0)
		continue_rank(1);
	CHECK_WORKS(world);
}

Test(hands_off, an_abort_frees_the_buffer_without_waiting_for_a_stopped_peer)
{
	RUN(2, abort_with_a_full_link, .modes = EVERY_MODE);
}

static void release_at_once(tutti_group *world)
{
	for (size_t i = 0; i < LENGTH(counts); i++) {
		struct sum sum = sum_start(world, counts[i], i, NULL);

		tutti_release(sum.future);
		CHECK_AWAIT(tutti_barrier(world, NULL));
		CHECK_PAYLOAD(sum.data, sum.count, SUM_OF_ALL, i);
		free(sum.data);
	}
}

Test(hands_off, work_goes_on_after_its_future_is_released)
{
	RUN(3, release_at_once, .modes = EVERY_MODE);
}

static int32_t scratch;

/* It starts work on `scratch` only after the composition has been aborted. */
static tutti_future *late_step(tutti_future *first, void *world)
{
	static const int32_t one = 1;

	(void)first;
	gate_open(0);
	gate_wait(1, 1);
	return tutti_allreduce(world, &one, &scratch, 1, TUTTI_I32, TUTTI_SUM, NULL);
}

static void abort_during_a_step(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 0), *chain = tutti_then(timer, late_step, world);
	tutti_future *all = tutti_all(world, &chain, 1);

	gate_wait(0, 1);
	tutti_abort(all);
	CHECK_STATUS(tutti_test(all), TUTTI_PENDING);
	CHECK_STATUS(tutti_test(chain), TUTTI_PENDING);
	gate_open(1);
	CHECK_FAILS(all, TUTTI_ABORTED, "");
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	CHECK_FAILS(chain, TUTTI_ABORTED, "");
	tutti_release(timer);
}

Test(hands_off, an_aborted_composition_outlasts_the_step_that_is_running)
{
	RUN(1, abort_during_a_step, .modes = MODE_THREAD);
}

static void await_inside(tutti_future *timer, void *world)
{
	(void)timer;
	CHECK_FAILS(tutti_recv(world, &scratch, 1, TUTTI_I32, 0, 0, NULL), TUTTI_INVALID,
		    "tutti_await has aborted it");
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
}

static void await_in_a_callback(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 0);
	int32_t got = 0;

	CHECK_OK(tutti_on_done(timer, await_inside, world));
	CHECK_AWAIT(timer);
	CHECK_AWAIT(tutti_send(world, &(int32_t){5}, 1, TUTTI_I32, 0, 0, NULL));
	CHECK_AWAIT(tutti_recv(world, &got, 1, TUTTI_I32, 0, 0, NULL));
	CHECK(got == 5 && scratch == 0);
}

Test(hands_off, an_await_that_a_callback_may_not_make_ends_the_operation)
{
	RUN(1, await_in_a_callback, .modes = BOTH_PROGRESS);
}
