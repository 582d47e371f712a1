/* What a rank keeps of messages that it has not asked for is bounded, however fast they come. */
#include "runtime/list.h"
#include "runtime/tuning.h"
#include "tests/harness.h"
#include "tests/payload.h"
#include "tests/process.h"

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
