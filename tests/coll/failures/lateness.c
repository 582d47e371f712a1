/* A timeout names exactly the ranks that hold an operation up, and a stopped rank is only late. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(lateness, .timeout = 300);

enum {
	IDLE = 2,
	STOPPED = 5,
	TIMEOUT_MS = 1000
};

static bool in_subgroup, agrees;

static void check_blame(tutti_group *group, tutti_group *world)
{
	const char *message = tutti_last_error(), *blame = strstr(message, ": rank");
	char expected[256];
	int named = 0;

	snprintf(expected, sizeof(expected), "'step' on group '%s'", tutti_group_name(group));
	CHECK_CONTAINS(message, expected);
	CHECK_CONTAINS(message, agrees ? "agree" : "barrier #");
	snprintf(expected, sizeof(expected), "%s has not called it, or does not answer",
		 title_of(group, STOPPED, world));
	CHECK_CONTAINS(blame, expected);
	snprintf(expected, sizeof(expected), "%s has not called it", title_of(group, IDLE, world));
	CHECK_CONTAINS(blame, expected);
	CHECK(strstr(blame, expected)[strlen(expected)] != ',');
	for (const char *at = blame; (at = strstr(at + 1, "pid "));)
		named++;
	CHECK_EQ(named, 2);
}

static tutti_future *post(tutti_group *group, int64_t ms)
{
	static bool flag;
	const tutti_options *options = TUTTI_OPTIONS(.timeout_ms = ms, .name = "step");

	return agrees ? tutti_agree(group, &flag, options) : tutti_barrier(group, options);
}

/* Only rank 0 has a deadline. The others hear of a collective's timeout from it. The idle rank
 * calls only after a message behind that error, or the late ranks might finish together. */
static void wait_for_two(tutti_group *world)
{
	tutti_group *group = in_subgroup ? SUBGROUP(world, "odd order", 5, 0, 6, 2, 4, 1) : world;
	bool late = this_rank() == IDLE || this_rank() == STOPPED;

	sign_in();
	meet_driving(world);
	if (this_rank() == 0) {
		stop_rank(STOPPED);
		gate_wait_driving(world, 0, tutti_size(group) - 3);
		CHECK_FAILS(post(group, TIMEOUT_MS), TUTTI_TIMEOUT, "after 1000 ms");
		check_blame(group, world);
		continue_rank(STOPPED);
		CHECK_AWAIT(tutti_send(group, NULL, 0, TUTTI_U8,
				       tutti_group_translate(world, IDLE, group), 0, NULL));
		gate_open(1);
	} else if (group) {
		gate_wait_driving(world, 1, late);
		if (this_rank() == IDLE)
			CHECK_AWAIT(
				tutti_recv(group, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL));

		tutti_future *future = post(group, TUTTI_FOREVER);
		gate_open(0);
		CHECK_STATUS(tutti_await(future), agrees ? TUTTI_OK : TUTTI_ABORTED);
		if (!agrees && !late)
			check_blame(group, world);
	}
	check_group_works(world);
}

static unsigned modes(unsigned sample)
{
	return full_run() ? EVERY_MODE : sample;
}

Test(lateness, a_timeout_names_the_idle_and_the_stopped_rank_and_no_other)
{
	RUN(7, wait_for_two, .modes = modes(BOTH_TRANSPORTS));
}

Test(lateness, in_a_subgroup_it_gives_both_their_numbers)
{
	in_subgroup = true;
	RUN(7, wait_for_two, .modes = modes(BOTH_TRANSPORTS | MODE_EPOLL | MODE_CALLER));
}

Test(lateness, a_timeout_of_agree_names_them_too)
{
	agrees = true;
	RUN(7, wait_for_two, .modes = modes(MODE_TCP | MODE_CALLER));
	in_subgroup = true;
	RUN(7, wait_for_two, .modes = modes(MODE_SHM | MODE_EPOLL));
}

/* Of eight ranks, 0 and 3 have no link until they need one. */
static void dial_a_stopped_rank(tutti_group *world)
{
	uint32_t word = (uint32_t)this_rank();

	sign_in();
	meet_driving(world);
	if (this_rank() == 0) {
		stop_rank(3);
		CHECK_FAILS(tutti_send(world, &word, 1, TUTTI_U32, 3, 0,
				       TUTTI_OPTIONS(.timeout_ms = 20)),
			    TUTTI_TIMEOUT, title_of(world, 3, world));
		continue_rank(3);
		word = 77;
		CHECK_AWAIT(tutti_send(world, &word, 1, TUTTI_U32, 3, 0, NULL));
	} else if (this_rank() == 3) {
		CHECK_AWAIT(tutti_recv(world, &word, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL));
		CHECK_EQ(word, 77);
	}
	check_group_works(world);
}

Test(lateness, a_deadline_covers_opening_a_link)
{
	RUN(8, dial_a_stopped_rank, .modes = EVERY_MODE);
}

/* The least that has room for a second probe of an idle link. */
static void shorten_host_timeout(void)
{
	setenv("TUTTI_HOST_TIMEOUT", "4s", 1);
}

/* Rank 3 is stopped with full buffers from rank 1, an idle link to rank 2, and a dial from rank 0.
 */
static void outlast_the_host_timeout(tutti_group *world)
{
	enum {
		PIECES = 100,
		PIECE = 15000
	};
	uint32_t *data = payload_new((size_t)PIECES * PIECE, this_rank(), 0);
	tutti_future *futures[PIECES] = {0};

	meet_driving(world);
	if (this_rank() == 3)
		stop_rank(3);
	else if (this_rank() < 2)
		wait_until_stopped(3);
	for (size_t i = 0; this_rank() < 2 && i < PIECES; i++)
		futures[i] = tutti_send(world, data + i * PIECE, PIECE, TUTTI_U32, 3, 0, NULL);

	tutti_future *barrier = tutti_barrier(world, NULL);
	if (this_rank() == 1) {
		CHECK_STATUS(tutti_wait(barrier, full_run() ? 12000 : 4500), TUTTI_PENDING);
		continue_rank(3);
	}
	CHECK_AWAIT(barrier);
	for (int from = 0; this_rank() == 3 && from < 2; from++) {
		for (size_t i = 0; i < PIECES; i++)
			CHECK_AWAIT(tutti_recv(world, data + i * PIECE, PIECE, TUTTI_U32, from, 0,
					       NULL));
		CHECK_PAYLOAD(data, (size_t)PIECES * PIECE, from, 0);
	}
	for (size_t i = 0; this_rank() < 2 && i < PIECES; i++)
		CHECK_AWAIT(futures[i]);
	check_group_works(world);
	free(data);
}

Test(lateness, a_stopped_rank_is_not_lost_however_full_its_buffers_are)
{
	RUN(8, outlast_the_host_timeout, .before = shorten_host_timeout, .modes = modes(MODE_TCP));
}
