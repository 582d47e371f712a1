/* A receive that times out mentions a message that waits with another tag or from another rank. */
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>
#include <string.h>

TestSuite(unmatched, .timeout = 300);

#define BRIEFLY TUTTI_OPTIONS(.timeout_ms = 1)

static size_t count;

static const char *timeout_of(tutti_group *group, int peer, uint64_t tag)
{
	CHECK_FAILS(tutti_recv(group, NULL, 0, TUTTI_U32, peer, tag, BRIEFLY), TUTTI_TIMEOUT, "");
	return tutti_last_error();
}

static void look_for_the_message(tutti_group *world, tutti_group *reversed)
{
	const char *mention = "; a message from rank 0 with tag 7 is waiting for a receive";
	const tutti_message wrong = {TUTTI_KIND_RECV, NULL, 0, TUTTI_U32, 0, 8};

	CHECK_CONTAINS(timeout_of(reversed, 0, 8), mention);
	CHECK_CONTAINS(timeout_of(reversed, TUTTI_ANY_SOURCE, 8), mention);
	CHECK_CONTAINS(timeout_of(reversed, 1, 7), mention);
	CHECK_FAILS(tutti_batch(reversed, &wrong, 1, BRIEFLY), TUTTI_TIMEOUT, mention);
	CHECK(!strstr(timeout_of(reversed, 1, 8), "is waiting"));
	CHECK(!strstr(timeout_of(world, 1, 8), "is waiting"));
}

/* Waits until rank 0 has seen all that rank 1 has sent before. */
static void flush(tutti_group *world)
{
	CHECK_AWAIT(this_rank() ? tutti_send(world, NULL, 0, TUTTI_U8, 0, 99, NULL)
				: tutti_recv(world, NULL, 0, TUTTI_U8, 1, 99, NULL));
}

static void miss_a_message(tutti_group *world)
{
	uint32_t *data = payload_new(count, 0, 0);
	tutti_group *reversed;

	CHECK_AWAIT(tutti_group_create(world, (int[]){1, 0}, 2, &reversed, NULL));
	if (this_rank() == 1) {
		tutti_future *send = tutti_send(reversed, data, count, TUTTI_U32, 1, 7, NULL);

		flush(world);
		CHECK_AWAIT(send);
	} else {
		flush(world);
		look_for_the_message(world, reversed);
		CHECK_AWAIT(tutti_recv(reversed, data, count, TUTTI_U32, 0, 7, NULL));
		CHECK(!strstr(timeout_of(reversed, 0, 8), "is waiting"));
	}
	CHECK_AWAIT(tutti_barrier(world, NULL));
	tutti_group_release(reversed);
	free(data);
}

Test(unmatched, a_small_or_large_message_is_mentioned_until_it_is_received)
{
	count = SMALL;
	RUN(2, miss_a_message, .modes = BOTH_TRANSPORTS);
	count = LARGE;
	RUN(2, miss_a_message, .modes = BOTH_TRANSPORTS);
}

static void abort_a_large_send(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, 0, 0);
	tutti_future *send =
		this_rank() ? tutti_send(world, data, LARGE, TUTTI_U32, 0, 7, NULL) : NULL;

	flush(world);
	if (!send)
		CHECK_CONTAINS(timeout_of(world, 1, 8), "with tag 7 is waiting");
	CHECK_AWAIT(tutti_barrier(world, NULL));
	tutti_abort(send);
	tutti_release(send);
	flush(world);
	if (!send)
		CHECK(!strstr(timeout_of(world, 1, 8), "is waiting"));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	free(data);
}

Test(unmatched, an_aborted_send_is_not_mentioned)
{
	RUN(2, abort_a_large_send);
}
