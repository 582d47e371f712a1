/* A receive that fails swallows nothing: its message goes, whole and in order, to a later one. */
#include "coll/run/run.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(give_back, .timeout = 300);

#define U32 TUTTI_U32

enum {
	SENDER = 1,
	HUGE = 8 * LARGE /* more than sockets hold */
};

/* How much of its message a pending receive has, or -1 before it has matched. */
static ssize_t progress_of(tutti_future *future)
{
	const struct list *transfers = &op_of(future)->call.transfers;

	CHECK_STATUS(tutti_test(future), TUTTI_PENDING);

	const struct transfer *receive = OWNER(transfers->next, struct transfer, in_call);
	return receive->state == RECEIVE_MATCHED ? (ssize_t)receive->moved : -1;
}

/* The receive has room to spare, which must stay untouched. */
static void check_next(tutti_group *world, int source, size_t count, size_t salt)
{
	uint32_t *data = payload_new(count + SMALL, POISON, 0);

	payload_fill(data + count, SMALL, POISON, 0);

	tutti_future *future = tutti_recv(world, data, count + SMALL, U32, source, 0, NULL);
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_count(future), count);
	CHECK_EQ(tutti_future_source(future), SENDER);
	CHECK_PAYLOAD(data, count, SENDER, salt);
	CHECK_PAYLOAD(data + count, SMALL, POISON, 0);
	tutti_release(future);
	free(data);
}

static bool from_any, in_shared_memory;

/* Two receives have matched, and the first has some bytes, when the first is aborted. */
static void abort_in_mid_transfer(tutti_group *world)
{
	static const size_t counts[] = {HUGE, MEDIUM, SMALL};
	int source = from_any ? TUTTI_ANY_SOURCE : SENDER;
	uint32_t *data[LENGTH(counts)];
	tutti_future *futures[LENGTH(counts)];

	CHECK_WORKS(world);
	if (this_rank() == SENDER) {
		for (size_t i = 0; i < LENGTH(counts); i++) {
			data[i] = in_shared_memory ? tutti_alloc(world, 4 * counts[i])
						   : malloc(4 * counts[i]);
			payload_fill(data[i], counts[i], SENDER, i);
			futures[i] = tutti_send(world, data[i], counts[i], U32, 0, 0, NULL);
		}
		for (size_t i = 0; i < LENGTH(counts); i++) {
			CHECK_AWAIT(futures[i]);
			if (!in_shared_memory)
				free(data[i]);
		}
		return;
	}
	for (size_t i = 0; i < 2; i++) {
		data[i] = payload_new(HUGE, POISON, 0);
		futures[i] = tutti_recv(world, data[i], HUGE, U32, source, 0, NULL);
	}
	while (progress_of(futures[0]) <= 0)
		continue;
	tutti_abort(futures[0]);
	CHECK_FAILS(futures[0], TUTTI_ABORTED, "this rank");
	payload_fill(data[0], HUGE, POISON, 0);
	CHECK_AWAIT(futures[1]);
	CHECK_PAYLOAD(data[1], HUGE, SENDER, 0);
	check_next(world, source, MEDIUM, 1);
	check_next(world, source, SMALL, 2);
	CHECK_PAYLOAD(data[0], HUGE, POISON, 0);
	free(data[0]);
	free(data[1]);
}

Test(give_back, an_abort_in_mid_transfer_leaves_the_message_to_the_next_receive)
{
	RUN(2, abort_in_mid_transfer, .modes = BOTH_TRANSPORTS | MODE_CALLER);
	from_any = in_shared_memory = true;
	RUN(2, abort_in_mid_transfer, .modes = MODE_SHM | MODE_CALLER);
}

/* No receive lasts long enough for a large message, and still each arrives. */
static void poll_with_short_timeouts(tutti_group *world)
{
	static const size_t counts[] = {LARGE, SMALL, MEDIUM, HUGE, 0, 16000, LARGE};
	uint32_t *data = payload_new(HUGE, POISON, 0);

	for (size_t i = 0; i < LENGTH(counts); i++) {
		tutti_status status = TUTTI_TIMEOUT;

		if (this_rank() == SENDER) {
			payload_fill(data, counts[i], SENDER, i);
			CHECK_AWAIT(tutti_send(world, data, counts[i], U32, 0, 0, NULL));
			continue;
		}
		while (status == TUTTI_TIMEOUT)
			status = tutti_await(tutti_recv(world, data, HUGE, U32, SENDER, 0,
							TUTTI_OPTIONS(.timeout_ms = 1)));
		CHECK_OK(status);
		CHECK_PAYLOAD(data, counts[i], SENDER, i);
	}
	free(data);
}

Test(give_back, a_receiver_that_polls_gets_every_message)
{
	RUN(2, poll_with_short_timeouts, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* The batch has got three messages, and waits for a fourth when it is aborted. */
static void fail_a_batch(tutti_group *world)
{
	static const size_t counts[] = {SMALL, MEDIUM, 1000};
	uint32_t *data = payload_new(4 * (size_t)MEDIUM, POISON, 0);
	tutti_message batch[4];

	for (size_t i = 0; i < LENGTH(batch); i++)
		batch[i] =
			(tutti_message){TUTTI_KIND_RECV, data + i * MEDIUM, MEDIUM, U32, SENDER, 0};
	if (this_rank() == SENDER) {
		for (size_t i = 0; i < LENGTH(counts); i++) {
			payload_fill(data, counts[i], SENDER, i);
			CHECK_AWAIT(tutti_send(world, data, counts[i], U32, 0, 0, NULL));
		}
		CHECK_AWAIT(tutti_send(world, NULL, 0, U32, 0, 1, NULL));
		meet_driving(world);
		free(data);
		return;
	}
	for (int again = 0; again < 2; again++) {
		tutti_future *future = tutti_batch(world, batch, LENGTH(batch), NULL);

		if (!again)
			CHECK_AWAIT(tutti_recv(world, NULL, 0, U32, SENDER, 1, NULL));
		tutti_abort(future);
		CHECK_FAILS(future, TUTTI_ABORTED, "");
		payload_fill(data, 4 * (size_t)MEDIUM, POISON, 0);
	}
	for (size_t i = 0; i < LENGTH(counts); i++)
		check_next(world, i % 2 ? TUTTI_ANY_SOURCE : SENDER, counts[i], i);
	meet_driving(world);
	free(data);
}

Test(give_back, a_batch_that_fails_gives_back_what_it_had_received)
{
	RUN(2, fail_a_batch, .modes = EVERY_MODE);
}

static void receive_from_no_rank(tutti_group *world)
{
	uint32_t value = 7;
	tutti_message entry = {TUTTI_KIND_RECV, &value, 1, U32, TUTTI_NO_RANK, 0};

	CHECK_AWAIT(tutti_send(world, &value, 1, U32, 0, 0, NULL));
	CHECK_FAILS(tutti_recv(world, &value, 1, U32, TUTTI_NO_RANK, 0, NULL), TUTTI_INVALID,
		    "peer is TUTTI_NO_RANK");
	CHECK_FAILS(tutti_batch(world, &entry, 1, NULL), TUTTI_INVALID, "is TUTTI_NO_RANK");
	CHECK_FAILS(tutti_send(world, &value, 1, U32, TUTTI_ANY_SOURCE, 0, NULL), TUTTI_INVALID,
		    "peer");
	CHECK_AWAIT(tutti_recv(world, &value, 1, U32, TUTTI_ANY_SOURCE, 0, NULL));
}

Test(give_back, no_rank_is_not_any_source)
{
	RUN(1, receive_from_no_rank);
}
