/* The dump and the counters. */
#include "tests/harness.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

TestSuite(journal, .timeout = 240);

static const char *dump_of(tutti_group *group)
{
	static char text[TUTTI_DUMP_MAX];
	size_t length = tutti_dump(group, text, sizeof(text));

	CHECK_EQ(length, strlen(text));
	return text;
}

static int lines_in(const char *text)
{
	int count = 0;

	for (; *text; text++)
		count += *text == '\n';
	return count;
}

static tutti_counters counters_of(tutti_group *group)
{
	tutti_counters counters = {.size = sizeof(counters)};

	CHECK_OK(tutti_counters_read(group, &counters));
	return counters;
}

static tutti_link_counters link_to(tutti_group *group, int peer)
{
	tutti_link_counters counters = {.size = sizeof(counters)};

	CHECK_OK(tutti_link_counters_read(group, peer, &counters));
	return counters;
}

static void ended_work(tutti_group *world)
{
	tutti_group *solo;
	float x[3] = {0};

	CHECK_AWAIT(tutti_group_create(world, (int[]){0}, 1, &solo, TUTTI_OPTIONS(.name = "solo")));
	CHECK_AWAIT(tutti_reduce(solo, x, x, 3, TUTTI_F32, TUTTI_MIN, 0, NULL));
	tutti_group_release(solo);
	CHECK_FAILS(tutti_broadcast(world, x, 3, TUTTI_F32, 9, NULL), TUTTI_INVALID, "");
	CHECK_AWAIT(tutti_send(world, x, 2, TUTTI_F32, 0, 5, TUTTI_OPTIONS(.name = "two\nlines")));
	CHECK_AWAIT(tutti_recv(world, x, 3, TUTTI_F32, TUTTI_ANY_SOURCE, 5, NULL));

	static const char *const in_order[] = {
		"0 pending, 5 ended, 1 failed\n",
		"  recv from rank 0 with tag 5 on group 'world' (2 f32)",
		"  send 'two?lines' to rank 0 with tag 5 on group 'world' (2 f32)",
		"  broadcast #2 on group 'world': invalid: ",
		"root is 9",
		"  reduce #1 on group 'solo' (3 f32, min, root 0)",
		"  group_create #1 'solo' on group 'world'",
	};
	const char *rest = dump_of(world);
	for (size_t i = 0; i < sizeof(in_order) / sizeof(*in_order); i++) {
		CHECK_CONTAINS(rest, in_order[i]);
		rest = strstr(rest, in_order[i]);
	}

	/* Nothing of those entries shows through the ones that take their place. */
	for (int i = 0; i < 100; i++)
		CHECK_AWAIT(tutti_barrier(world, NULL));
	rest = dump_of(world);
	CHECK_EQ(lines_in(rest), 2 + 64);
	CHECK_CONTAINS(rest, "first:\n  barrier #102 on group 'world'");
	CHECK_CONTAINS(rest, "  barrier #39 on group 'world'");
	CHECK(!strstr(rest, "solo") && !strstr(rest, "lines") && !strstr(rest, "invalid"));
}

Test(journal, the_dump_has_the_last_operations_even_of_a_released_group)
{
	RUN(1, ended_work);
}

static void pending_work(tutti_group *world)
{
	int32_t x = 1, y = 0;

	if (this_rank() == 1)
		gate_wait(0, 1);

	tutti_future *sum = tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL);
	tutti_future *barrier = tutti_barrier(world, NULL);
	tutti_future *message = this_rank() ? tutti_send(world, &y, 1, TUTTI_I32, 0, 3, NULL)
					    : tutti_recv(world, &y, 1, TUTTI_I32, 1, 3, NULL);
	if (this_rank() == 0) {
		const char *text = dump_of(world);

		CHECK_CONTAINS(text,
			       "3 pending, 0 ended, 0 failed\nPending, oldest first:\n  allreduce "
			       "#1 on group 'world' (1 i32, sum) has been pending for ");
		CHECK_CONTAINS(text, "s, and waits for rank 1 (");
		CHECK_CONTAINS(text, ", behind earlier collectives\n  recv from rank 1 with tag 3");
		CHECK_CONTAINS(text, "), which has not sent it\n");
		CHECK_EQ(counters_of(world).pending, 3);
		gate_open(0);
	}
	CHECK_AWAIT(sum);
	CHECK_AWAIT(barrier);
	CHECK_AWAIT(message);
	CHECK(!strstr(dump_of(world), "Pending"));
}

Test(journal, the_dump_says_whom_each_pending_operation_waits_for)
{
	RUN(2, pending_work);
}

static void any_buffer(tutti_group *world)
{
	char small[8] = "-------", byte = 0;

	for (uint64_t tag = 0; tag < 1000; tag++)
		tutti_release(tutti_recv(world, &byte, 0, TUTTI_U8, 0, tag, NULL));
	CHECK_CONTAINS(dump_of(world), "1000 pending");
	CHECK_EQ(lines_in(dump_of(world)), 2 + 60);
	CHECK(tutti_dump(world, NULL, 0) > 60 * strlen("recv from rank 0"));
	CHECK(tutti_dump(world, small, 4) > 4);
	CHECK_EQ(memcmp(small, "Ope\0---", 8), 0);
	CHECK_EQ(tutti_dump(NULL, small, sizeof(small)), 0);
	CHECK_EQ(small[0], 0);
}

Test(journal, the_dump_is_bounded_and_fits_any_buffer)
{
	RUN(1, any_buffer);
}

static void counts_bytes(tutti_group *world)
{
	static const size_t sizes[] = {0, 1, 5000, 100000, 3000001};
	static char data[3000001];
	tutti_link_counters *seen = job_scratch();
	int other = 1 - this_rank();
	size_t total = 0;
	char *lent = tutti_alloc(world, sizeof(data));

	for (size_t i = 0; i < 10; i++) {
		char *buffer = i < 5 ? data : lent;

		total += sizes[i % 5];
		CHECK_AWAIT(other ? tutti_send(world, buffer, sizes[i % 5], TUTTI_U8, 1, 0, NULL)
				  : tutti_recv(world, buffer, sizes[i % 5], TUTTI_U8, 0, 0, NULL));
	}
	seen[this_rank()] = link_to(world, other);
	meet();
	CHECK_EQ(seen[0].bytes_sent, total);
	CHECK_EQ(seen[1].bytes_received, total);
	CHECK_EQ(seen[1].bytes_sent, 0);
	CHECK_EQ(seen[0].bytes_received, 0);
	CHECK_CONTAINS(link_to(world, other).transport, in_mode(MODE_SHM) ? "shm" : "tcp");
	CHECK_EQ(strlen(link_to(world, this_rank()).transport), 0);

	CHECK_AWAIT(tutti_send(world, data, 9, TUTTI_U8, this_rank(), 0, NULL));
	CHECK_AWAIT(tutti_recv(world, data, 9, TUTTI_U8, this_rank(), 0, NULL));
	CHECK_CONTAINS(link_to(world, this_rank()).transport, "self");

	tutti_counters counters = counters_of(world);
	CHECK_EQ(counters.bytes_sent, 9 + (other ? total : 0));
	CHECK_EQ(counters.bytes_received, 9 + (other ? 0 : total));
	CHECK_EQ(counters.ended, 12);
}

Test(journal, both_ends_of_a_link_count_the_same_bytes)
{
	RUN(2, counts_bytes, .modes = BOTH_TRANSPORTS);
}

static void by_group_rank(tutti_group *world)
{
	tutti_group *reversed;

	CHECK_AWAIT(tutti_group_create(world, (int[]){1, 0}, 2, &reversed, NULL));
	CHECK_EQ(strlen(link_to(reversed, tutti_rank(reversed)).transport), 0);
	CHECK_CONTAINS(link_to(reversed, 1 - tutti_rank(reversed)).transport, "shm");
}

Test(journal, a_link_is_named_by_the_rank_in_the_group)
{
	RUN(2, by_group_rank, .modes = MODE_SHM);
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Returns a time that it was certainly pending for. */
static int64_t hold_a_recv(tutti_group *world, int64_t ns)
{
	char byte;
	tutti_future *recv = tutti_recv(world, &byte, 1, TUTTI_U8, 0, 0, NULL);
	int64_t start = now_ns();

	while (now_ns() - start < ns)
		continue;
	tutti_abort(recv);
	tutti_release(recv);
	return ns;
}

static void counts_time(tutti_group *world)
{
	int64_t start = now_ns(), least = 0;
	char byte;

	for (int i = 0; i < 1000; i++)
		least += hold_a_recv(world, 20000);
	CHECK(counters_of(world).elapsed_ns >= least);
	CHECK(counters_of(world).elapsed_ns <= now_ns() - start);

	/* Now they are sampled. Without its weight, the sample would come to a sixtieth. */
	for (int i = 0; i < 4000; i++)
		least += hold_a_recv(world, 20000);
	CHECK(counters_of(world).elapsed_ns >= least / 2);

	/* A slow one among them is not missed. */
	tutti_counters before = counters_of(world);
	tutti_future *recv =
		tutti_recv(world, &byte, 1, TUTTI_U8, 0, 0, TUTTI_OPTIONS(.timeout_ms = 30));
	CHECK_FAILS(recv, TUTTI_TIMEOUT, "");
	CHECK(counters_of(world).elapsed_ns - before.elapsed_ns >= 30000000);
	CHECK_EQ(counters_of(world).failed, 5001);
}

Test(journal, the_time_of_brief_and_of_slow_operations_is_counted)
{
	RUN(1, counts_time, .modes = MODE_CALLER);
}

static void sized(tutti_group *world)
{
	struct {
		tutti_counters known;
		uint64_t later;
	} newer = {{.size = sizeof(newer)}, 7};
	tutti_counters older = {.size = offsetof(tutti_counters, failed), .failed = 7};
	tutti_link_counters link = {.size = sizeof(link)};

	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_OK(tutti_counters_read(world, &newer.known));
	CHECK(newer.known.size == sizeof(newer) && newer.known.ended == 1 && newer.later == 0);
	CHECK_OK(tutti_counters_read(world, &older));
	CHECK(older.ended == 1 && older.failed == 7);

	CHECK_STATUS(tutti_counters_read(world, &(tutti_counters){0}), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "counters->size is 0");
	CHECK_STATUS(tutti_counters_read(world, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_counters_read(NULL, &older), TUTTI_INVALID);
	CHECK_STATUS(tutti_link_counters_read(NULL, 0, &link), TUTTI_INVALID);
	CHECK_STATUS(tutti_link_counters_read(world, -1, &link), TUTTI_INVALID);
	CHECK_STATUS(tutti_link_counters_read(world, 1, &link), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "peer is 1, and the group has ranks 0 to 0");
}

Test(journal, counters_of_any_release_are_filled_and_bad_ones_refused)
{
	RUN(1, sized);
}
