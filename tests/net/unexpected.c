/* What a rank keeps of messages that it has not asked for is bounded, however fast they come. So is
 * what it keeps for a peer that does not read. */
#include "net/transport/mpi/tuning.h"
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/net/cluster.h"
#include "tests/payload.h"
#include "tests/process.h"
#include "tests/stand_ins.h"

#include <stdlib.h>

TestSuite(unexpected, .timeout = 600);

enum {
	BATCH = 100 /* divides every number of messages */
};

/* From three senders, each of these would take well over the limit if it were all kept. */
static const struct flood {
	size_t messages, count;
	bool gathers;
} floods[] = {
	{600, 16384, false},
	{600, 16384, true},
	/* Only in a full run. */
	{10000, 1025, false},
	{12000, 1024, true},
	{100000, 1, false},
};

static const struct flood *flood;

static tutti_future *post(tutti_group *world, uint32_t *data, int peer, size_t tag)
{
	if (flood->gathers)
		return tutti_gather(world, data, data, flood->count, TUTTI_U32, 0, NULL);
	return this_rank() ? tutti_send(world, data, flood->count, TUTTI_U32, 0, tag, NULL)
			   : tutti_recv(world, data, flood->count, TUTTI_U32, peer, tag, NULL);
}

/* In batches, since a message that waits at its sender costs two round trips. */
static void take_it_all(tutti_group *world, uint32_t *data)
{
	size_t count = flood->count, size = (size_t)job_size();

	for (size_t tag = 0; tag < flood->messages;) {
		tutti_future *futures[BATCH * JOB_RANKS];
		size_t posted = 0;

		payload_fill(data, size * count, POISON, 0);
		for (size_t end = tag + BATCH; tag < end; tag++)
			for (size_t peer = flood->gathers ? 0 : 1;
			     peer < (flood->gathers ? 1 : size); peer++)
				futures[posted++] =
					post(world, data + peer * count, (int)peer, tag);
		while (posted)
			CHECK_AWAIT(futures[--posted]);
		for (size_t peer = 1; peer < size; peer++)
			CHECK_PAYLOAD(data + peer * count, count, (int)peer, 0);
	}
}

/* Rank 0 drains its links all the while, in a barrier of another group. */
static void be_flooded(tutti_group *world)
{
	uint32_t *data = payload_new((size_t)job_size() * flood->count, this_rank(), 0);
	tutti_group *other;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &other, NULL));
	meet_driving(world);

	size_t before = process_heap_bytes();
	meet_driving(world);
	for (size_t tag = 0; this_rank() && tag < flood->messages; tag++)
		tutti_release(post(world, data, 0, tag));
	CHECK_WORKS(other);
	if (this_rank() == 0) {
		size_t grown = process_heap_bytes() - before;

		CHECK_THAT(grown > MIB && grown <= 64 * MIB, "it grew by %zu bytes", grown);
		take_it_all(world, data);
	}
	CHECK_AWAIT(tutti_barrier(other, NULL));
	free(data);
}

Test(unexpected, fast_senders_cost_a_rank_at_most_64_mib_and_lose_nothing)
{
	for (flood = floods; flood < floods + (full_run() ? LENGTH(floods) : 2); flood++)
		RUN(4, be_flooded, .modes = full_run() ? EVERY_MODE : BOTH_TRANSPORTS,
		    .seconds = 200);
}

enum {
	TAG_HELD,
	TAG_WORD,
	TAG_FIRST_FREE,
	HELD_COUNT = 100000, /* too many to go eagerly */
	ROUNDS = 40000,      /* their frames would fill a ring many times */
};

static void receive_from_oneself(tutti_group *world, uint64_t round)
{
	uint64_t tag = TAG_FIRST_FREE + round;
	tutti_future *any = tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, tag, NULL);

	CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 0, tag, NULL));
	CHECK_AWAIT(any);
}

static void give_up(tutti_future *future)
{
	CHECK_STATUS(tutti_test(future), TUTTI_PENDING);
	tutti_abort(future);
	CHECK_FAILS(future, TUTTI_ABORTED, "");
}

static void give_up_receive(tutti_group *world, uint64_t round)
{
	give_up(tutti_recv(world, NULL, 0, TUTTI_U8, 1, TAG_FIRST_FREE + round, NULL));
}

static void give_up_broadcast(tutti_group *world, uint64_t round)
{
	give_up(tutti_broadcast(world, &round, 1, TUTTI_U64, 1, NULL));
}

static void (*errand)(tutti_group *world, uint64_t round);

/* Rank 1 is stopped while a message of its own waits, so every receive has reason to ask it. */
static void work_beside_a_stopped_sender(tutti_group *world)
{
	uint32_t *data = payload_new(HELD_COUNT, this_rank(), 0);

	if (this_rank() == 1) {
		tutti_future *held =
			tutti_send(world, data, HELD_COUNT, TUTTI_U32, 0, TAG_HELD, NULL);

		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 0, TAG_WORD, NULL));
		stop_rank(1);
		CHECK_AWAIT(held);
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 0, TAG_WORD, NULL));
		free(data);
		return;
	}
	CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 1, TAG_WORD, NULL));
	wait_until_stopped(1);

	size_t before = process_heap_bytes();
	for (uint64_t round = 0; round < ROUNDS; round++)
		errand(world, round);

	int64_t grown = (int64_t)(process_heap_bytes() - before);
	int64_t in_link =
		mpi_under_test() ? MPI_LINK_BYTES : (int64_t)link_to(world, 1).unacknowledged_bytes;
	CHECK_THAT(grown < 2 * MIB + in_link, "it grew by %lld bytes", (long long)grown);

	tutti_future *word = tutti_send(world, NULL, 0, TUTTI_U8, 1, TAG_WORD, NULL);
	if (errand != give_up_broadcast) /* whose errors do fill the link */
		CHECK_OK(tutti_wait(word, 10000));

	tutti_future *held =
		tutti_recv(world, data, HELD_COUNT, TUTTI_U32, TUTTI_ANY_SOURCE, TAG_HELD, NULL);
	continue_rank(1);
	CHECK_AWAIT(word);
	CHECK_AWAIT(held);
	CHECK_PAYLOAD(data, HELD_COUNT, 1, 0);
	free(data);
}

Test(unexpected, receives_from_anyone_leave_nothing_behind_for_a_stopped_sender)
{
	errand = receive_from_oneself;
	RUN(2, work_beside_a_stopped_sender, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

Test(unexpected, aborted_receives_leave_nothing_behind_for_a_stopped_sender)
{
	errand = give_up_receive;
	RUN(2, work_beside_a_stopped_sender, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

Test(unexpected, aborted_collectives_leave_little_behind_for_a_stopped_sender)
{
	errand = give_up_broadcast;
	RUN(2, work_beside_a_stopped_sender, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}
