/* An abort or a timeout ends one operation of any kind, wherever it has got to. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(endings, .timeout = 900);

enum {
	BYTES = 2 << 20
};

static bool by_timeout;

static struct trial *start(tutti_group *world, const struct call *call, const struct user_ops *user,
			   bool ends)
{
	CHECK_OK(tutti_group_set_timeout(world, ends && by_timeout ? 3 : TUTTI_FOREVER));
	return trial_start(world, call, user, NULL);
}

static struct outcome end(struct trial *trial)
{
	if (!by_timeout) {
		tutti_wait(trial->future, 2);
		tutti_abort(trial->future);
		CHECK(tutti_test(trial->future) != TUTTI_PENDING);
	}
	return drill_finish(trial);
}

static void check_ending(tutti_group *world, const struct outcome *outcome, int ender)
{
	bool own = this_rank() == ender;

	if (outcome->status == TUTTI_OK)
		return;
	CHECK_THAT(outcome->status == (own && by_timeout ? TUTTI_TIMEOUT : TUTTI_ABORTED), "%s",
		   outcome->message);
	CHECK_CONTAINS(outcome->message, own ? "" : title_of(world, ender, world));
	CHECK_CONTAINS(outcome->message, by_timeout ? "timed out" : "aborted");
	gate_open(0);
}

/* One rank posts and freezes with its first frames out. Another posts only then, and ends it. */
static void end_one(tutti_group *world, const struct call *call, const struct user_ops *user)
{
	int frozen = (int)(call->seed % 4), ender = (frozen + 1 + (int)(call->seed / 4 % 3)) % 4;
	struct outcome outcome;

	if (this_rank() == ender)
		wait_until_stopped(frozen);

	struct trial *trial = start(world, call, user, this_rank() == ender);
	if (this_rank() == ender) {
		outcome = end(trial);
		continue_rank(frozen);
	} else {
		if (this_rank() == frozen) {
			tutti_wait(trial->future, 1);
			stop_rank(frozen);
		}
		outcome = drill_finish(trial);
	}
	check_ending(world, &outcome, ender);
}

static void end_every_kind(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t state = job_mode() * 2 + by_timeout;

	sign_in();
	for (size_t i = 0; i < variant_count; i++) {
		/* Others may finish without the frozen rank. This one never does. */
		bool is_sure =
			variants[i].kind == TUTTI_KIND_ALLREDUCE && variants[i].form == PLAIN;

		if (!(is_sure || drill_samples(i)) || variants[i].form == BATCH)
			continue;

		struct call call = drill_call(&state, variants[i], job_size(), BYTES);
		meet_driving(world);
		end_one(world, &call, &user);
		CHECK_STATUS(drill_finish(start(world, &call, &user, false)).status, TUTTI_OK);
		drill_tidy();
	}
	CHECK(gate_count(0) > 0);
}

Test(endings, every_collective_can_be_aborted_past_a_frozen_peer_and_then_repeated)
{
	RUN(4, end_every_kind, .modes = EVERY_MODE, .seconds = 200);
}

Test(endings, every_collective_can_time_out_past_a_frozen_peer_and_then_be_repeated)
{
	by_timeout = true;
	RUN(4, end_every_kind, .modes = EVERY_MODE, .seconds = 200);
}

enum {
	LONG = 4 * LARGE
};

static tutti_future *post_message(tutti_group *world, uint32_t *data, bool batch)
{
	int peer = 1 - this_rank();
	tutti_message message = {
		peer ? TUTTI_KIND_SEND : TUTTI_KIND_RECV, data, LONG, TUTTI_U32, peer, 7};

	if (batch)
		return tutti_batch(world, &message, 1, NULL);
	return peer ? tutti_send(world, data, LONG, TUTTI_U32, peer, 7, NULL)
		    : tutti_recv(world, data, LONG, TUTTI_U32, peer, 7, NULL);
}

/* The receiver freezes itself, or the sender, as soon as the first element has come. */
static void end_message(tutti_group *world, uint32_t *data, int round)
{
	bool ends = this_rank() == round % 2;

	payload_fill(data, LONG, this_rank(), round);
	uint32_t first = data[0];
	meet_driving(world);

	tutti_future *future = post_message(world, data, round / 2 % 2);
	if (this_rank() == 1) {
		while (tutti_test(future) == TUTTI_PENDING && *(volatile uint32_t *)data == first)
			;
		gate_open(round);
		stop_rank(1 - round % 2);
	} else if (ends) {
		gate_wait_driving(world, round, 1);
		wait_until_stopped(1);
	}
	if (ends)
		tutti_abort(future);

	tutti_status status = tutti_await(future);
	if (status == TUTTI_OK)
		CHECK_PAYLOAD(data, LONG, 0, round);
	else
		CHECK_CONTAINS(tutti_last_error(), title_of(world, round % 2, world));
	payload_fill(data, LONG, POISON, round);
	if (ends)
		continue_rank(1 - this_rank());
	check_group_works(world);
	CHECK_PAYLOAD(data, LONG, POISON, round);
	if (ends && this_rank() == 1 && status != TUTTI_OK) {
		CHECK_AWAIT(post_message(world, data, false));
		CHECK_PAYLOAD(data, LONG, 0, round);
	}
}

static void end_messages(tutti_group *world)
{
	uint32_t *data[] = {malloc(LONG * sizeof(uint32_t)),
			    tutti_alloc(world, LONG * sizeof(uint32_t))};

	CHECK(data[0] && data[1]);
	sign_in();
	for (int round = 0; round < 8; round++)
		if (drill_samples((size_t)round))
			end_message(world, data[round / 4], round);
	payload_fill(data[1], LONG, this_rank(), 8);
	CHECK_AWAIT(post_message(world, data[1], false));
	CHECK_PAYLOAD(data[1], LONG, 0, 8);
	free(data[0]);
}

Test(endings, either_end_can_abort_a_message_while_the_other_is_frozen)
{
	RUN(2, end_messages, .modes = EVERY_MODE);
}

/* The last rank posts only when the others are frozen, so nobody can answer a question. */
static void post_what_has_ended(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t state = job_mode();
	struct trial *trials[64];
	size_t count = 0;
	int last = job_size() - 1;

	sign_in();
	meet_driving(world);
	for (int rank = 0; this_rank() == last && rank < last; rank++) {
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, rank, 0, NULL));
		stop_rank(rank);
	}
	for (size_t i = 0; i < variant_count; i++) {
		struct call call = drill_call(&state, variants[i], job_size(), 100);
		tutti_future *never = this_rank() == last ? NULL : tutti_promise(world);

		if (call.form != BATCH)
			trials[count++] = trial_start(world, &call, &user, never);
		tutti_abort(never);
		tutti_release(never);
	}
	for (size_t i = 0; i < count; i++)
		CHECK_STATUS(drill_finish(trials[i]).status, TUTTI_ABORTED);
	if (this_rank() != last)
		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, last, 0, NULL));
	for (int rank = 0; this_rank() == last && rank < last; rank++)
		continue_rank(rank);
	check_group_works(world);
	drill_tidy();
}

Test(endings, a_rank_that_posts_what_the_others_have_ended_needs_no_answer_from_them)
{
	RUN(3, post_what_has_ended, .modes = EVERY_MODE);
}

static tutti_future *post_other(tutti_group *world, int which, tutti_group **made)
{
	static const float values[] = {1};
	static const int64_t indices[] = {2};
	const tutti_sparse in = {1, 0, (const size_t[]){4}, 1, indices, values};

	if (which == 0)
		return tutti_allreduce_sparse(world, &in, TUTTI_F32, NULL);
	if (which == 1)
		return tutti_group_create(world, (const int[]){2, 1, 0}, 3, made, NULL);
	return tutti_group_split(world, 0, 0, made, NULL);
}

static void end_the_others(tutti_group *world)
{
	tutti_group *made = NULL;

	for (int which = 0; which < 3; which++) {
		if (this_rank() == 2)
			CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL));
		CHECK_OK(tutti_group_set_timeout(world, this_rank() || !by_timeout ? 60000 : 5));

		tutti_future *future = post_other(world, which, &made);
		if (this_rank() == 0 && !by_timeout)
			tutti_abort(future);
		CHECK_FAILS(future, this_rank() == 0 && by_timeout ? TUTTI_TIMEOUT : TUTTI_ABORTED,
			    this_rank() ? "rank 0" : "");
		CHECK(!made);
		CHECK_OK(tutti_group_set_timeout(world, 60000));
		if (this_rank() == 0)
			CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 2, 0, NULL));
		CHECK_AWAIT(post_other(world, which, &made));
		check_group_works(made ? made : world);
		tutti_group_release(made);
	}
}

Test(endings, sparse_sums_and_the_making_of_groups_can_be_ended_and_repeated)
{
	RUN(3, end_the_others, .modes = EVERY_MODE);
	by_timeout = true;
	RUN(3, end_the_others, .modes = EVERY_MODE);
}
