/* Counting and awaiting the work on a range of memory, memory from tutti_alloc, and the warning
 * about futures that nobody looked at. */
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <string.h>
#include <unistd.h>

TestSuite(pending, .timeout = 300);

#define I32 TUTTI_I32

static int32_t memory[64];

/* One digit for each of the first elements: how many operations touch it. */
static void check_map(tutti_group *group, const char *map)
{
	for (size_t i = 0; map[i]; i++)
		CHECK_THAT(tutti_pending(group, &memory[i], 4) == (size_t)(map[i] - '0'),
			   "element %zu of %s has %zu", i, map,
			   tutti_pending(group, &memory[i], 4));
}

static void check_touches(tutti_group *world, tutti_future *future, const char *map)
{
	check_map(world, map);
	CHECK_EQ(tutti_pending(world, memory, sizeof(memory)), strchr(map, '1') != NULL);
	CHECK_EQ(tutti_pending(world, NULL, 0), 1);
	tutti_abort(future);
	CHECK_FAILS(future, TUTTI_ABORTED, "");
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
}

/* Rank 1 posts nothing, and the gate holds back what could finish without it. */
static void every_form(tutti_group *g)
{
	tutti_future *gate = tutti_promise(g);
	const tutti_options *held = TUTTI_OPTIONS(.after = gate);
	int32_t *m = memory;

	if (this_rank() == 0) {
		const tutti_buffer list[] = {{m + 3, 1}, {m + 6, 2}};
		const tutti_part parts[] = {{m + 1, m + 1, 1}, {m + 3, m + 6, 2}};
		const tutti_message batch[] = {{TUTTI_KIND_SEND, m + 1, 1, I32, 1, 0},
					       {TUTTI_KIND_RECV, m + 4, 2, I32, 1, 0}};
		const tutti_sparse sparse = {1, 1, (size_t[]){4, 2}, 1, (int64_t[]){0}, m + 2};

		check_touches(g, tutti_barrier(g, held), "0000");
		check_touches(g, tutti_allreduce(g, m + 1, m + 4, 2, I32, TUTTI_SUM, held),
			      "0110110");
		check_touches(g, tutti_allreduce(g, m, m, 0, I32, TUTTI_SUM, held), "0000");
		check_touches(g, tutti_reduce(g, m + 1, m + 4, 2, I32, TUTTI_SUM, 1, held),
			      "0110000");
		check_touches(g, tutti_gather(g, m, m + 3, 2, I32, 0, held), "11011110");
		check_touches(g, tutti_scatter(g, m + 3, m, 2, I32, 1, held), "11000000");
		check_touches(g, tutti_allgatherv(g, m, m + 2, (size_t[]){1, 3}, I32, held),
			      "1011110");
		check_touches(g, tutti_allgather_list(g, m, 1, list, I32, held), "100100110");
		check_touches(g, tutti_allreduce_coalesced(g, parts, 2, I32, TUTTI_SUM, held),
			      "010110110");
		check_touches(
			g,
			tutti_broadcast_multi(g, (void *[]){m + 1, m + 4}, 2, 2, I32, 0, 0, held),
			"0110110");
		check_touches(g, tutti_allgather_dynamic(g, m + 1, 2, I32, held), "0110");
		check_touches(g, tutti_allreduce_sparse(g, &sparse, I32, held), "00110");
		check_touches(g, tutti_send(g, m + 1, 2, I32, 1, 0, held), "0110");
		check_touches(g, tutti_batch(g, batch, 2, held), "0100110");
	}
	tutti_release(gate);
	meet_driving(g);
}

Test(pending, every_form_is_found_by_exactly_the_memory_that_it_uses)
{
	RUN(2, every_form);
}

static void ranges(tutti_group *world)
{
	const char *bytes = (const char *)memory;
	tutti_group *alone;

	CHECK_AWAIT(tutti_group_join(world, (int[]){0}, 1, &alone, NULL));

	tutti_future *low = tutti_recv(world, memory + 1, 2, I32, 0, 1, NULL);
	tutti_future *high = tutti_recv(alone, memory + 4, 2, I32, 0, 2, NULL);
	tutti_future *timer = tutti_timer(world, TUTTI_FOREVER);
	check_map(alone, "0110110");
	CHECK_EQ(tutti_pending(world, bytes + 11, 6), 2);
	CHECK_EQ(tutti_pending(world, bytes + 12, 4), 0);
	CHECK_EQ(tutti_pending(world, bytes + 6, 0), 0);
	CHECK_EQ(tutti_pending(world, bytes + 12, SIZE_MAX), 1);
	CHECK_EQ(tutti_pending(world, NULL, 0), 2);
	CHECK_AWAIT(tutti_quiesce(world, memory + 3, 4));

	tutti_future *quiet_low = tutti_quiesce(alone, memory, 8);
	tutti_future *quiet = tutti_quiesce(world, NULL, 0);
	tutti_future *later = tutti_recv(world, memory, 1, I32, 0, 3, NULL);
	tutti_release(low);
	CHECK_STATUS(tutti_test(quiet_low), TUTTI_PENDING);
	CHECK_AWAIT(tutti_send(world, (int[]){7, 8}, 2, I32, 0, 1, NULL));
	CHECK_AWAIT(quiet_low);
	CHECK_EQ(memory[2], 8);
	CHECK_STATUS(tutti_test(quiet), TUTTI_PENDING);
	tutti_abort(high);
	CHECK_FAILS(quiet, TUTTI_ABORTED, "recv");
	check_map(world, "1000000");
	tutti_release(high);
	tutti_release(later);
	tutti_release(timer);
}

Test(pending, quiesce_awaits_what_touches_a_range_now_on_any_group)
{
	RUN(1, ranges, .modes = BOTH_PROGRESS);
}

static void forgotten_sums(tutti_group *world)
{
	for (size_t i = 0; i < LENGTH(memory); i++) {
		memory[i] = (int32_t)i;
		tutti_release(
			tutti_allreduce(world, memory + i, memory + i, 1, I32, TUTTI_SUM, NULL));
	}
	CHECK_AWAIT(tutti_quiesce(world, memory, sizeof(memory)));
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	for (size_t i = 0; i < LENGTH(memory); i++)
		CHECK_EQ(memory[i], 3 * i);
}

Test(pending, quiesce_stands_in_for_futures_that_were_released)
{
	RUN(3, forgotten_sums, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

static void fail_unseen(tutti_group *world, size_t from, size_t count)
{
	tutti_future *future = tutti_recv(world, memory + from, count, I32, 0, 0, NULL);

	tutti_abort(future);
	tutti_release(future);
}

static void earlier_failures(tutti_group *world)
{
	fail_unseen(world, 2, 2);
	CHECK_AWAIT(tutti_quiesce(world, memory, 8));
	CHECK_FAILS(tutti_quiesce(world, memory + 3, 4), TUTTI_ABORTED, "recv from rank 0");
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));

	/* A failure that the program has been told of is not reported again. */
	const tutti_options *brief = TUTTI_OPTIONS(.timeout_ms = 1);
	tutti_future *input = tutti_recv(world, memory, 1, I32, 0, 0, brief);
	CHECK_FAILS(tutti_recv(world, memory + 1, 1, I32, 0, 0, brief), TUTTI_TIMEOUT, "");
	CHECK_FAILS(tutti_all(world, &input, 1), TUTTI_TIMEOUT, "");
	tutti_release(input);
	CHECK_AWAIT(tutti_quiesce(world, memory, sizeof(memory)));

	tutti_release(tutti_allreduce(world, memory, memory, 1, TUTTI_F32, TUTTI_BXOR, NULL));
	CHECK_FAILS(tutti_quiesce(world, memory, 4), TUTTI_INVALID, "allreduce");

	/* The world keeps few failures apart, and still forgets none. */
	fail_unseen(world, 0, 1);
	fail_unseen(world, 1, 1);
	for (int i = 0; i < 1000; i++)
		fail_unseen(world, 9, 1);
	CHECK_FAILS(tutti_quiesce(world, memory + 1, 4), TUTTI_ABORTED, "");
	CHECK_FAILS(tutti_quiesce(world, memory + 9, 4), TUTTI_ABORTED, "");
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));
}

Test(pending, quiesce_reports_a_failure_that_came_before_it_and_that_nobody_has_seen)
{
	RUN(1, earlier_failures, .modes = BOTH_PROGRESS);
}

static void allocations(tutti_group *world)
{
	for (size_t bytes = 1; bytes < 20000000; bytes *= 11)
		for (int again = 0; again < 2; again++) {
			char *block = tutti_alloc(world, bytes);

			CHECK(block && (uintptr_t)block % (uintptr_t)sysconf(_SC_PAGESIZE) == 0);
			CHECK(block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0);
			memset(block, 0xff, bytes);
			tutti_free(world, block);
		}
	CHECK(!tutti_alloc(world, SIZE_MAX));
	CHECK(!tutti_alloc(NULL, 1));
	CHECK_CONTAINS(tutti_last_error(), "group");
	tutti_free(world, NULL);
	CHECK(tutti_alloc(world, 100)); /* left to finalize */
}

Test(pending, allocated_memory_is_aligned_and_zeroed_every_time)
{
	RUN(2, allocations, .modes = BOTH_TRANSPORTS);
}

static void ignore(tutti_future *future, void *arg)
{
	(void)future, (void)arg;
}

static void neglects(void)
{
	static tutti_future *futures[1000];
	tutti_group *world = join_world();

	for (size_t i = 0; i < LENGTH(futures); i++)
		futures[i] = tutti_barrier(world,
					   TUTTI_OPTIONS(.name = i < 2 ? "attended" : "neglected"));
	CHECK_OK(tutti_on_done(futures[0], ignore, NULL));
	CHECK_AWAIT(tutti_all(world, futures + 1, 1));
	capture_stderr();
	CHECK_OK(tutti_finalize(world));

	const char *warning = captured_stderr();
	CHECK_CONTAINS(warning, "998");
	CHECK_CONTAINS(warning, "neglected");
	CHECK(!strstr(warning, "attended"));
	CHECK(strchr(warning, '\n') == warning + strlen(warning) - 1);
	for (size_t i = 0; i < LENGTH(futures); i++)
		CHECK_AWAIT(futures[i]);
}

Test(pending, the_warning_at_finalize_is_one_line_and_spares_futures_that_feed_others)
{
	RUN(1, NULL, .raw = neglects);
}
