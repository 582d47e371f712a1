/* The receive and the all-to-all whose results the future owns, since only senders know the sizes.
 */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(unknown_sizes, .timeout = 300);

#define U32 TUTTI_U32

enum {
	RANKS = 3
};

static const size_t lengths[] = {LARGE, 0, SMALL, MEDIUM};

static void check_message(tutti_future *future, int source, size_t index)
{
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_count(future), lengths[index]);
	CHECK_EQ(tutti_future_source(future), source);
	CHECK(tutti_future_message(future));
	CHECK_PAYLOAD(tutti_future_message(future), lengths[index], source, index);
	tutti_release(future);
}

static void send_every_length(tutti_group *world, uint64_t tag)
{
	for (size_t i = 0; i < LENGTH(lengths); i++) {
		uint32_t *data = payload_new(lengths[i], this_rank(), i);

		CHECK_AWAIT(tutti_send(world, data, lengths[i], U32, 0, tag, NULL));
		free(data);
	}
}

/* The receives of tag 0 are posted before their messages are sent, and the others mostly after. */
static void receives(tutti_group *world)
{
	tutti_future *early[LENGTH(lengths)] = {0};

	for (size_t i = 0; this_rank() == 0 && i < LENGTH(lengths); i++)
		early[i] = tutti_recv_dynamic(world, U32, i % 2 ? 1 : TUTTI_ANY_SOURCE, 0, NULL);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	if (this_rank() != 0) {
		send_every_length(world, 0);
		send_every_length(world, 1);
		return;
	}
	for (size_t i = 0; i < LENGTH(lengths); i++)
		check_message(early[i], 1, i);
	for (size_t i = 0; i < LENGTH(lengths); i++)
		check_message(tutti_recv_dynamic(world, U32, 1, 1, NULL), 1, i);
}

Test(unknown_sizes, messages_of_any_length_arrive_in_order)
{
	RUN(2, receives, .modes = BOTH_TRANSPORTS);
}

/* Wherever the abort falls, either this receive or the next gets the message. */
static void aborts(tutti_group *world)
{
	if (this_rank() != 0) {
		send_every_length(world, 0);
		return;
	}
	for (size_t i = 0, polls = 0; i < LENGTH(lengths); polls++) {
		tutti_future *future = tutti_recv_dynamic(world, U32, 1, 0, NULL);

		for (size_t poll = 0; poll < polls; poll++)
			tutti_test(future);
		tutti_abort(future);
		if (tutti_test(future) == TUTTI_OK) {
			check_message(future, 1, i++);
		} else {
			CHECK(!tutti_future_message(future));
			CHECK_FAILS(future, TUTTI_ABORTED, "this rank");
		}
	}
}

Test(unknown_sizes, an_aborted_receive_swallows_nothing)
{
	RUN(2, aborts, .modes = BOTH_TRANSPORTS);
}

static size_t length_between(int from, int to)
{
	return lengths[(size_t)(from + 2 * to) % LENGTH(lengths)];
}

static void exchanges(tutti_group *world)
{
	uint32_t *in = calloc((size_t)RANKS * LARGE, sizeof(*in));
	size_t counts[RANKS], total = 0;

	for (int rank = 0; rank < RANKS; total += counts[rank++]) {
		counts[rank] = length_between(this_rank(), rank);
		payload_fill(in + total, counts[rank], this_rank(), (size_t)rank);
	}

	tutti_future *future = tutti_alltoall_dynamic(world, in, counts, U32, NULL);
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));

	const tutti_gathered *got = tutti_future_gathered(future);
	total = 0;
	for (int rank = 0; rank < RANKS; total += got->counts[rank++]) {
		CHECK_EQ(got->counts[rank], length_between(rank, this_rank()));
		CHECK_PAYLOAD((const uint32_t *)got->data + total, got->counts[rank], rank,
			      (size_t)this_rank());
	}
	CHECK_EQ(got->total, total);
	CHECK(!tutti_future_message(future));
	tutti_release(future);
	free(in);
}

Test(unknown_sizes, every_pair_exchanges_a_block_of_its_own_size)
{
	RUN(RANKS, exchanges, .modes = BOTH_TRANSPORTS);
}

static void refusals(tutti_group *world)
{
	const size_t one[] = {1, 1}, huge[] = {SIZE_MAX, 0};
	uint32_t data[2] = {0};

	CHECK_FAILS(tutti_alltoall_dynamic(world, data, NULL, U32, NULL), TUTTI_INVALID,
		    "in_counts is NULL");
	CHECK_FAILS(tutti_alltoall_dynamic(world, data, huge, U32, NULL), TUTTI_INVALID,
		    "in_counts[0]");
	CHECK_FAILS(tutti_alltoall_dynamic(world, NULL, one, U32, NULL), TUTTI_INVALID,
		    "in is NULL");
	CHECK_FAILS(tutti_recv_dynamic(world, U32, 2, 0, NULL), TUTTI_INVALID, "peer is 2");
	CHECK_FAILS(tutti_recv_dynamic(NULL, U32, 0, 0, NULL), TUTTI_INVALID, "group is NULL");
	CHECK(!tutti_future_message(NULL));

	CHECK_AWAIT(tutti_send(world, data, 1, U32, this_rank(), 0, NULL));
	CHECK_FAILS(tutti_recv_dynamic(world, TUTTI_U8, this_rank(), 0, NULL), TUTTI_MISMATCH,
		    "u32");
	CHECK_FAILS(this_rank() ? tutti_alltoall_dynamic(world, data, one, U32, NULL)
				: tutti_allgather_dynamic(world, data, 1, U32, NULL),
		    TUTTI_MISMATCH, "called alltoall_dynamic");
}

Test(unknown_sizes, bad_and_mismatched_calls_fail)
{
	RUN(2, refusals);
}
