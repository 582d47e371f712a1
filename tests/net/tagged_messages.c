/* Send and recv: matching by peer and tag, capacities, and the bound on unexpected data. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(tagged_messages, .timeout = 300);

static const size_t counts[] = {SMALL, LARGE, 0, MEDIUM, 1, 1000, MEDIUM, 5000, SMALL};

/* A send of this rank's payload. */
struct letter {
	tutti_future *future;
	uint32_t *data;
};

static struct letter post(tutti_group *world, size_t count, int peer, uint64_t tag, size_t salt)
{
	uint32_t *data = payload_new(count, this_rank(), salt);

	return (struct letter){tutti_send(world, data, count, TUTTI_U32, peer, tag, NULL), data};
}

static void finish(struct letter letter)
{
	CHECK_AWAIT(letter.future);
	free(letter.data);
}

/* A recv with room to spare, which must stay untouched. */
static struct letter expect(tutti_group *world, size_t count, int peer, uint64_t tag)
{
	uint32_t *data = payload_new(count + SMALL, POISON, 0);

	payload_fill(data + count, SMALL, POISON, 0);
	return (struct letter){tutti_recv(world, data, count + SMALL, TUTTI_U32, peer, tag, NULL),
			       data};
}

static void check_letter(struct letter letter, size_t count, int source, size_t salt)
{
	CHECK_OK(tutti_wait(letter.future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_source(letter.future), source);
	CHECK_EQ(tutti_future_count(letter.future), count);
	CHECK_PAYLOAD(letter.data, count, source, salt);
	CHECK_PAYLOAD(letter.data + count, SMALL, POISON, 0);
	finish(letter);
}

/* Each rank sends every size to the next, on two tags that differ only in their top bit. */
static void exchange(tutti_group *world, bool receives_first)
{
	int right = (this_rank() + 1) % job_size();
	int left = (this_rank() + job_size() - 1) % job_size();
	struct letter sent[2 * LENGTH(counts)], got[LENGTH(sent)];

	for (int step = 0; step < 2; step++) {
		for (size_t i = 0; i < LENGTH(sent); i++)
			if (step == receives_first)
				sent[i] = post(world, counts[i / 2], right, (uint64_t)(i % 2) << 63,
					       i);
			else
				got[i ^ 1] = expect(world, counts[i / 2], left,
						    (uint64_t)((i ^ 1) % 2) << 63);
		CHECK_AWAIT(tutti_barrier(world, NULL));
	}
	for (size_t i = 0; i < LENGTH(sent); i++) {
		check_letter(got[i], counts[i / 2], left, i);
		finish(sent[i]);
	}
}

static void exchange_both_ways(tutti_group *world)
{
	exchange(world, false);
	exchange(world, true);
}

Test(tagged_messages, each_tag_is_first_in_first_out_whatever_the_sizes)
{
	RUN(3, exchange_both_ways, .modes = EVERY_MODE);
}

Test(tagged_messages, a_rank_can_send_to_itself)
{
	RUN(1, exchange_both_ways, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

static void send_head_to_head(tutti_group *world)
{
	const size_t count = (size_t)LARGE * (full_run() ? 32 : 9);
	int peer = 1 - this_rank();
	struct letter sent = post(world, count, peer, 0, 0);
	struct letter got = expect(world, count, peer, 0);

	finish(sent);
	check_letter(got, count, peer, 0);
}

Test(tagged_messages, large_sends_pass_head_to_head)
{
	RUN(2, send_head_to_head, .modes = EVERY_MODE);
}

static void receive_from_anyone(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, POISON, 0);
	struct letter sent[LENGTH(counts)];
	size_t next[JOB_RANKS] = {0};

	for (size_t i = 0; i < LENGTH(counts); i++)
		sent[i] = post(world, counts[i], 0, 7, i);
	for (size_t i = 0; this_rank() == 0 && i < LENGTH(counts) * job_size(); i++) {
		tutti_future *recv =
			tutti_recv(world, data, LARGE, TUTTI_U32, TUTTI_ANY_SOURCE, 7, NULL);

		CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));

		int source = tutti_future_source(recv);
		CHECK(source >= 0 && source < job_size() && next[source] < LENGTH(counts));
		CHECK_EQ(tutti_future_count(recv), counts[next[source]]);
		CHECK_PAYLOAD(data, counts[next[source]], source, next[source]);
		next[source]++;
		tutti_release(recv);
	}
	for (size_t i = 0; i < LENGTH(counts); i++)
		finish(sent[i]);
	free(data);
}

Test(tagged_messages, any_source_takes_each_senders_messages_in_order)
{
	RUN(4, receive_from_anyone, .modes = EVERY_MODE);
}

static void mix_named_and_any(tutti_group *world)
{
	struct letter got[4];

	for (size_t i = 0; i < LENGTH(got); i++)
		got[i] = expect(world, SMALL, i % 2 ? 1 - this_rank() : TUTTI_ANY_SOURCE, 0);
	meet_driving(world);
	for (size_t i = 0; i < LENGTH(got); i++)
		finish(post(world, SMALL, 1 - this_rank(), 0, i));
	for (size_t i = 0; i < LENGTH(got); i++)
		check_letter(got[i], SMALL, 1 - this_rank(), i);
}

Test(tagged_messages, the_oldest_recv_that_fits_gets_the_message)
{
	RUN(2, mix_named_and_any, .modes = BOTH_TRANSPORTS);
}

/* Three messages meet a recv that is too small, one of another type, and one that fits. */
static void refuse_two_of_three(tutti_group *world, size_t count, bool receives_first)
{
	int peer = job_size() - 1 - this_rank();
	uint32_t *data = payload_new(count, POISON, 0);
	tutti_future *too_small = NULL, *other_type = NULL;
	struct letter sent[3], fits = {0};

	for (int step = 0; step < 2; step++) {
		if (step == receives_first) {
			for (size_t i = 0; i < LENGTH(sent); i++)
				sent[i] = post(world, count, peer, 0, i);
		} else {
			too_small = tutti_recv(world, data, count - 1, TUTTI_U32, peer, 0, NULL);
			other_type = tutti_recv(world, data, count, TUTTI_F32, peer, 0, NULL);
			fits = expect(world, count, peer, 0);
		}
		CHECK_AWAIT(tutti_barrier(world, NULL));
	}
	CHECK_FAILS(too_small, TUTTI_INVALID, "count");
	CHECK_FAILS(other_type, TUTTI_MISMATCH, "u32");
	CHECK_CONTAINS(tutti_last_error(), "f32");
	check_letter(fits, count, peer, 2);
	CHECK_PAYLOAD(data, count, POISON, 0);
	for (size_t i = 0; i < 2; i++) {
		bool failed = tutti_await(sent[i].future) != TUTTI_OK;

		CHECK(failed || count == SMALL);
		free(sent[i].data);
	}
	finish(sent[2]);
	free(data);
}

static void receive_wrongly(tutti_group *world)
{
	for (int receives_first = 0; receives_first < 2; receives_first++) {
		refuse_two_of_three(world, SMALL, receives_first);
		refuse_two_of_three(world, LARGE, receives_first);
	}
}

Test(tagged_messages, a_message_too_large_or_of_another_type_writes_nothing_and_is_used_up)
{
	RUN(1, receive_wrongly);
	RUN(2, receive_wrongly, .modes = EVERY_MODE);
}

static void send_nothing(tutti_group *world)
{
	int peer = 1 - this_rank();
	tutti_future *recv = tutti_recv(world, NULL, 0, TUTTI_U8, peer, UINT64_MAX, NULL);

	CHECK_STATUS(tutti_wait(recv, 5), TUTTI_PENDING);
	CHECK_EQ(tutti_future_source(recv), -1);
	meet_driving(world);
	CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, peer, UINT64_MAX, NULL));
	CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_source(recv), peer);
	tutti_release(recv);
}

Test(tagged_messages, an_empty_message_needs_no_buffer_and_is_still_awaited)
{
	RUN(2, send_nothing, .modes = BOTH_TRANSPORTS);
}

static void abort_before_the_match(tutti_group *world)
{
	int peer = 1 - this_rank();

	for (size_t i = 0; i < 2; i++) {
		struct letter recv = expect(world, counts[i], peer, 0);
		struct letter send = post(world, LARGE, peer, 1, 0);

		CHECK_WORKS(world);
		tutti_abort(recv.future);
		tutti_abort(send.future);
		CHECK_FAILS(recv.future, TUTTI_ABORTED, "");
		CHECK_FAILS(send.future, TUTTI_ABORTED, "");
		free(recv.data);
		free(send.data);
		CHECK_WORKS(world);
		for (uint64_t tag = 0; tag < 2; tag++) {
			send = post(world, counts[i], peer, tag, tag + 1);
			check_letter(expect(world, counts[i], peer, tag), counts[i], peer, tag + 1);
			finish(send);
		}
	}
}

Test(tagged_messages, a_send_or_recv_aborted_before_its_match_leaves_no_trace)
{
	RUN(2, abort_before_the_match, .modes = EVERY_MODE);
}

enum {
	FLOOD_COUNT = 1024,
	FLOOD_MESSAGES = 20000, /* 78 MiB */
};

static void get_past_the_flood(tutti_group *world)
{
	int peer = 1 - this_rank();

	for (size_t i = 0; i < 2; i++) {
		struct letter sent = post(world, counts[i], peer, 1 + i, i);

		check_letter(expect(world, counts[i], i ? peer : TUTTI_ANY_SOURCE, 1 + i),
			     counts[i], peer, i);
		finish(sent);
	}
	CHECK_WORKS(world);
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

static void flood(tutti_group *world)
{
	static struct letter sent[FLOOD_MESSAGES];

	for (size_t i = 0; this_rank() == 0 && i < FLOOD_MESSAGES; i++)
		sent[i] = post(world, FLOOD_COUNT, 1, 0, i);
	get_past_the_flood(world);
	if (this_rank() == 0) /* there is no room for it at the receiver */
		CHECK_STATUS(tutti_wait(sent[FLOOD_MESSAGES - 1].future, 50), TUTTI_PENDING);
	meet_driving(world);
	for (size_t i = 0; i < FLOOD_MESSAGES; i++)
		if (this_rank() == 0)
			finish(sent[i]);
		else
			check_letter(expect(world, FLOOD_COUNT, i % 3 ? 0 : TUTTI_ANY_SOURCE, 0),
				     FLOOD_COUNT, 0, i);

	/* The credit is back, so small sends need no recv again. */
	CHECK_AWAIT(tutti_barrier(world, NULL));
	finish(post(world, SMALL, 1 - this_rank(), 0, 0));
	check_letter(expect(world, SMALL, 1 - this_rank(), 0), SMALL, 1 - this_rank(), 0);
}

Test(tagged_messages, a_flood_on_one_tag_blocks_nothing_else_and_then_arrives_in_order)
{
	RUN(2, flood, .modes = full_run() ? EVERY_MODE : BOTH_TRANSPORTS | BOTH_PROGRESS);
}
