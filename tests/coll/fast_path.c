/* The fast path that small collectives take inside their call, and the hand-over to the general
 * path. With TUTTI_PROGRESS=caller nobody reads a link unasked, so the order of the calls decides
 * which it is.
 */
#include "coll/op/thresholds.h"
#include "tests/coll/model/model.h"
#include "tests/harness.h"
#include "tests/tools/run_shell.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
	MODES = MODE_SHM | MODE_CALLER
};

/* From coll/run/run.h, whose other names clash with those of the model. */
struct op *op_of(const tutti_future *future);

static bool took_fast_path(const tutti_future *future)
{
	return !op_of(future);
}

/* Opens every link, and leaves nothing unread in any. */
static void settle(tutti_group *world)
{
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet_driving(world);
	CHECK_AWAIT(tutti_timer(world, 1));
	meet();
}

/* The ranks call one after another, and the last finds all that it needs in its links. */
static uint64_t call_in_turn(tutti_group *world, const struct call *call, int last)
{
	struct trial *trial = NULL;

	for (int turn = 1; turn <= job_size(); turn++) {
		if (this_rank() == (last + turn) % job_size())
			trial = trial_start(world, call, NULL, NULL);
		meet();
	}
	CHECK(trial);
	CHECK_THAT(this_rank() != last || took_fast_path(trial->future), "%s: missed the fast path",
		   call_text(call, job_size()));

	uint64_t digest = trial_finish(trial);
	meet();
	return digest;
}

static struct call small_call(uint64_t *state, struct variant variant)
{
	struct call call;

	do
		call = call_random(state, variant, job_size());
	while (call.user || call.precise ||
	       (call.in_place && call.form == UNEVEN && call.kind == TUTTI_KIND_ALLTOALL) ||
	       (call.op == TUTTI_AVG && job_size() > 2));
	call.count = draw(state, 2) ? call.count % 32 : 32;
	return call;
}

static void try_every_kind(tutti_group *world)
{
	uint64_t state = (uint64_t)job_size();

	settle(world);
	for (size_t i = 0; i < variant_count * 24 / THINNING; i++) {
		struct variant variant = variants[i % variant_count];

		if ((variant.form != PLAIN && variant.form != UNEVEN) || kind_scans(variant.kind) ||
		    (variant.kind == TUTTI_KIND_REDUCE && job_size() > 2))
			continue;

		struct call call = small_call(&state, variant);
		call_in_turn(world, &call, (int)draw(&state, (size_t)job_size()));
	}
}

Test(fast_path, the_last_rank_to_call_takes_it_and_all_get_the_right_result)
{
	for (int ranks = 2; ranks <= DIRECT_RANKS; ranks += 3)
		RUN(ranks, try_every_kind, .modes = MODES);
}

static void vary_the_order(tutti_group *world)
{
	uint64_t state = 1;

	settle(world);
	for (int i = 0; i < 2; i++) {
		struct call call = small_call(&state, (struct variant){i ? TUTTI_KIND_REDUCE_SCATTER
									 : TUTTI_KIND_ALLREDUCE,
								       PLAIN});

		call_set_reduction(&call, TUTTI_F32, TUTTI_SUM, BUILT_IN);
		call.count = 64;
		call.inexact = true;

		uint64_t first = call_in_turn(world, &call, 0);
		for (int last = 1; last < job_size(); last++)
			CHECK_EQ(call_in_turn(world, &call, last), first);
	}
}

Test(fast_path, it_gives_the_bits_that_the_general_path_gives)
{
	RUN(2, vary_the_order, .modes = MODES);
	RUN(5, vary_the_order, .modes = MODES);
}

static void read_the_future(tutti_group *world)
{
	tutti_counters counters = {.size = sizeof(counters)};
	char dump[4096];
	int32_t value = 7;

	settle(world);

	tutti_future *future =
		tutti_broadcast(world, &value, 1, TUTTI_I32, 0, TUTTI_OPTIONS(.timeout_ms = 60000));
	CHECK(this_rank() != 0 || took_fast_path(future));
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_kind(future), TUTTI_KIND_BROADCAST);
	CHECK_EQ(tutti_future_sequence(future), 2);
	CHECK_CONTAINS(tutti_future_name(future), "broadcast");
	CHECK_EQ(tutti_future_backend(future), TUTTI_BACKEND_HOST);
	tutti_release(future);
	CHECK_OK(tutti_counters_read(world, &counters));
	CHECK_EQ(counters.ended, 2);
	tutti_dump(world, dump, sizeof(dump));
	CHECK_CONTAINS(dump, "broadcast #2 on group 'world' (1 i32, root 0)");
}

Test(fast_path, its_future_and_its_place_in_the_journal_are_like_any_other)
{
	RUN(2, read_the_future, .modes = MODES);
}

static void differ(tutti_group *world)
{
	float value = 1;
	tutti_future *future = NULL;

	settle(world);
	for (int turn = 0; turn < 2; turn++) {
		if (turn == this_rank())
			future = tutti_allreduce(world, &value, &value, 1, TUTTI_F32,
						 turn ? TUTTI_MAX : TUTTI_SUM, NULL);
		meet();
	}
	CHECK_FAILS(future, TUTTI_MISMATCH, "op max");
	CHECK(value == 1);
}

Test(fast_path, a_frame_of_another_call_is_left_to_the_general_path)
{
	RUN(2, differ, .modes = MODES);
}

enum {
	FLOOD = 3000, /* broadcasts, which are more than a ring holds */
	WIDTH = 64
};

/* Rank 1 reads and rank 2 does not, so in the end the root's sends get only part of the way. */
static void overflow_one_link(tutti_group *world)
{
	static int32_t values[FLOOD][WIDTH];
	static tutti_future *futures[FLOOD];

	settle(world);
	if (this_rank() == 2)
		gate_wait(0, 1);
	for (int i = 0; i < FLOOD; i++) {
		values[i][WIDTH - 1] = this_rank() == 0 ? i : -1;
		futures[i] = tutti_broadcast(world, values[i], WIDTH, TUTTI_I32, 0, NULL);
		if (this_rank() == 1)
			CHECK_OK(tutti_wait(futures[i], TUTTI_FOREVER));
	}
	if (this_rank() == 0) {
		CHECK(took_fast_path(futures[0]) && !took_fast_path(futures[FLOOD - 1]));
		gate_open(0);
	}
	for (int i = 0; i < FLOOD; i++) {
		CHECK_AWAIT(futures[i]);
		CHECK_EQ(values[i][WIDTH - 1], i);
	}

	tutti_link_counters link = {.size = sizeof(link)};
	settle(world);
	CHECK_OK(tutti_link_counters_read(world, 0, &link));
	CHECK(this_rank() == 0 || link.bytes_received == sizeof(values));
}

Test(fast_path, the_general_path_sends_only_what_it_has_not)
{
	RUN(3, overflow_one_link, .modes = MODES);
}

static void pass_messages(tutti_group *world)
{
	static char large[1 << 20], small[4] = "abc";
	char got[2][8] = {""}, dump[4096];

	settle(world);
	if (this_rank() == 0) {
		tutti_future *first = tutti_send(world, small, 4, TUTTI_U8, 1, 5, NULL);
		tutti_future *waiting =
			tutti_send(world, large, sizeof(large), TUTTI_U8, 1, 5, NULL);
		tutti_future *behind = tutti_send(world, small + 1, 3, TUTTI_U8, 1, 5, NULL);

		CHECK(took_fast_path(first) && !took_fast_path(behind));
		gate_open(0);
		CHECK_AWAIT(first);
		CHECK_AWAIT(waiting);
		CHECK_AWAIT(behind);
		return;
	}
	gate_wait(0, 1);

	tutti_future *first = tutti_recv(world, got[0], 8, TUTTI_U8, 0, 5, NULL);
	CHECK(took_fast_path(first));
	CHECK_EQ(tutti_future_count(first), 4);
	CHECK_EQ(tutti_future_source(first), 0);
	CHECK_AWAIT(first);
	tutti_dump(world, dump, sizeof(dump));
	CHECK_CONTAINS(dump, "recv from rank 0 with tag 5");
	CHECK_AWAIT(tutti_recv(world, large, sizeof(large), TUTTI_U8, 0, 5, NULL));
	CHECK_AWAIT(tutti_recv(world, got[1], 8, TUTTI_U8, 0, 5, NULL));
	CHECK(strcmp(got[0], "abc") == 0 && strcmp(got[1], "bc") == 0);
}

Test(fast_path, a_message_takes_it_unless_it_would_overtake_another)
{
	RUN(2, pass_messages, .modes = MODES);
}

static char trace_directory[] = "/tmp/tutti-fast-path-XXXXXX";

static void set_trace(void)
{
	setenv("TUTTI_TRACE", trace_directory, 1);
}

static void call_with_a_name(tutti_group *world)
{
	float value = 1;
	tutti_future *future = NULL;
	char dump[4096];

	settle(world);
	for (int turn = 0; turn < 2; turn++) {
		if (turn == this_rank())
			future = tutti_allreduce(world, &value, &value, 1, TUTTI_F32, TUTTI_SUM,
						 TUTTI_OPTIONS(.name = "loss"));
		meet();
	}
	CHECK_EQ(took_fast_path(future), this_rank() == 1);
	CHECK_CONTAINS(tutti_future_name(future), "loss");
	CHECK_AWAIT(future);
	CHECK(value == 2);
	tutti_dump(world, dump, sizeof(dump));
	CHECK_CONTAINS(dump, "allreduce #2 'loss'");
}

Test(fast_path, a_named_call_takes_it_and_so_does_a_traced_one)
{
	RUN(2, call_with_a_name, .modes = MODES);
	cr_assert(mkdtemp(trace_directory));
	RUN(2, call_with_a_name, .before = set_trace, .modes = MODES);
	cr_assert_str_eq(
		shell_run("cat \"$SCRIPT\"/* | grep -c loss; rm -r \"$SCRIPT\"", trace_directory)
			->out,
		"2\n");
	shell_clean();
}

enum {
	CALLS = 2000
};

static void *sum_ones(void *world)
{
	for (int i = 0; i < CALLS; i++) {
		int32_t value = 1;

		CHECK_AWAIT(tutti_allreduce(world, &value, &value, 1, TUTTI_I32, TUTTI_SUM, NULL));
		CHECK_EQ(value, tutti_size(world));
	}
	return NULL;
}

/* All calls are alike, so it does not matter how those of the two threads interleave. */
static void post_from_two_threads(tutti_group *world)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, sum_ones, world), 0);
	sum_ones(world);
	pthread_join(thread, NULL);
}

Test(fast_path, another_thread_cannot_take_the_sequence_number_while_it_yields)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	RUN(3, post_from_two_threads, .modes = MODE_SHM | BOTH_PROGRESS);
}
