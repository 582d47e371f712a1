/* Finalize waits for the data of operations that have succeeded, and for no other data. It does not
 * return TUTTI_OK if it has to drop some. */
#include "net/tuning.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

TestSuite(delivery, .timeout = 300);

enum {
	COUNT = 15000 /* in a message that is sent without waiting for its receive */
};

static bool impatient, hides_backlog;
static uint32_t data[COUNT];

static void receive_late(tutti_group *world)
{
	stop_rank(1);
	if (impatient)
		return;
	/* A frame to a closed socket would make its kernel drop what it still holds. */
	tutti_release(tutti_send(world, NULL, 0, TUTTI_U8, 0, 1, NULL));
	for (size_t i = 0; i < *(size_t *)job_scratch(); i++) {
		CHECK_AWAIT(tutti_recv(world, data, COUNT, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(data, COUNT, 0, i);
	}
}

/* Counts in the job's scratch memory the sends that have succeeded. */
static void fill_the_sockets(tutti_group *world)
{
	for (size_t *sent = job_scratch();; ++*sent) {
		payload_fill(data, COUNT, 0, *sent);
		if (tutti_await(tutti_send(world, data, COUNT, TUTTI_U32, 1, 0,
					   TUTTI_OPTIONS(.timeout_ms = 200))) != TUTTI_OK)
			return;
	}
}

static void send_to_a_stopped_rank(void)
{
	if (hides_backlog)
		refuse_syscall(SYS_ioctl, ENOTTY);

	tutti_group *world = join_world();

	/* An earlier failure changes nothing. */
	gate_wait_driving(world, 0, this_rank());

	tutti_status early = tutti_await(tutti_barrier(world, TUTTI_OPTIONS(.timeout_ms = 10)));
	CHECK(this_rank() == 1 || early == TUTTI_TIMEOUT);
	gate_open(0);
	CHECK_WORKS(world);
	if (this_rank() == 1) {
		receive_late(world);
		CHECK_OK(tutti_finalize(world));
		return;
	}
	wait_until_stopped(1);
	fill_the_sockets(world);
	if (impatient) {
		CHECK_OK(tutti_group_set_timeout(world, 10));
		CHECK_STATUS(tutti_finalize(world), TUTTI_TIMEOUT);
		CHECK_CONTAINS(tutti_last_error(),
			       "has dropped data of operations that had succeeded");
		continue_rank(1);
		return;
	}

	tutti_future *leaving = tutti_finalize_start(world);
	CHECK_STATUS(tutti_wait(leaving, 3 * GOODBYE_TIME / 2 / MILLISECOND), TUTTI_PENDING);
	continue_rank(1);
	CHECK_AWAIT(leaving);
	CHECK_OK(tutti_finalize(world));
}

Test(delivery, finalize_waits_until_a_stopped_rank_has_taken_what_was_sent)
{
	RUN(2, NULL, .raw = send_to_a_stopped_rank, .modes = MODE_TCP | BOTH_PROGRESS);
}

Test(delivery, it_does_so_where_the_kernel_does_not_tell_what_is_unsent)
{
	hides_backlog = true;
	RUN(2, NULL, .raw = send_to_a_stopped_rank, .modes = MODE_TCP);
}

Test(delivery, finalize_fails_if_its_time_runs_out_first)
{
	impatient = true;
	RUN(2, NULL, .raw = send_to_a_stopped_rank, .modes = MODE_TCP);
}

/* The timeout is far beyond the job's limit, so a finalize that waited for it would be a hang. */
static void abort_with_full_sockets(void)
{
	tutti_group *world = join_world();

	CHECK_OK(tutti_group_set_timeout(world, TUTTI_FOREVER));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet_driving(world);
	if (this_rank() == 1)
		stop_rank(1);
	else
		wait_until_stopped(1);

	struct sum sum = sum_start(world, LARGE, 0, NULL);
	tutti_wait(sum.future, 200);
	tutti_abort(sum.future);
	CHECK(tutti_await(sum.future) != TUTTI_OK);
	CHECK_OK(tutti_finalize(world));
	free(sum.data);
	gate_open(0);
	if (this_rank() == 0) {
		gate_wait(0, 2);
		continue_rank(1);
	}
}

Test(delivery, finalize_does_not_wait_for_the_data_of_an_aborted_collective)
{
	RUN(3, NULL, .raw = abort_with_full_sockets, .modes = MODE_TCP | BOTH_PROGRESS);
}
