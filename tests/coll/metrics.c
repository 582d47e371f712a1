/* The metrics by group, kind and peer, as structs and as Prometheus text. */
#include "coll/group/metrics.h"
#include "coll/group/world.h"
#include "net/p2p/tuning.h"
#include "tests/harness.h"
#include "tests/process.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(metrics, .timeout = 120);

static const int both[] = {0, 1};

static tutti_metrics metrics_of(const tutti_group *group, tutti_kind kind)
{
	tutti_metrics metrics = {.size = sizeof(metrics)};
	uint64_t in_buckets = 0;

	CHECK_OK(tutti_metrics_read(group, kind, &metrics));
	for (int bucket = 0; bucket < TUTTI_LATENCY_BUCKETS; bucket++) {
		CHECK(metrics.latency[bucket] <= metrics.ended);
		in_buckets += metrics.latency[bucket];
	}
	CHECK_EQ(in_buckets, metrics.ended);
	return metrics;
}

static const char *text_of(const tutti_group *group)
{
	static char text[2 * MIB];
	size_t length = tutti_metrics_text(group, text, sizeof(text));

	CHECK_EQ(length, strlen(text));
	return text;
}

static int64_t wait_ms(const tutti_group *group, int peer)
{
	tutti_link_counters link = {.size = sizeof(link)};

	CHECK_OK(tutti_link_counters_read(group, peer, &link));
	return link.wait_ns / MILLISECOND;
}

/* Small operations take the fast path where they can, unless they ask for timing. */
static void counts(tutti_group *world)
{
	static float in[2 << 16], out[2 << 16];
	static const size_t sizes[] = {2, 2, 1 << 16};
	int other = 1 - this_rank();
	tutti_group *twin;
	uint64_t bytes = 0;

	CHECK_AWAIT(tutti_group_create(world, both, 2, &twin, NULL));
	for (int i = 0; i < 3000; i++) {
		size_t count = sizes[i < 30 ? i % 3 : i % 2];
		const tutti_options *options = i % 3 == 1 ? TUTTI_OPTIONS(.timing = true) : NULL;

		bytes += count * sizeof(float);
		CHECK_AWAIT(tutti_allreduce(world, in, out, count, TUTTI_F32, TUTTI_SUM, options));
		CHECK_AWAIT(tutti_allgather(twin, in, out, count, TUTTI_F32, options));
		CHECK_AWAIT(other ? tutti_send(world, in, count, TUTTI_F32, 1, 0, options)
				  : tutti_recv(world, out, count + 1, TUTTI_F32, 0, 0, options));
	}
	CHECK_FAILS(tutti_allreduce(world, NULL, out, 1, TUTTI_F32, TUTTI_SUM, NULL), TUTTI_INVALID,
		    "");

	tutti_metrics sums = metrics_of(world, TUTTI_KIND_ALLREDUCE);
	CHECK(sums.ended == 3001 && sums.failed == 1);
	CHECK_EQ(sums.bytes, bytes);
	CHECK_EQ(metrics_of(twin, TUTTI_KIND_ALLGATHER).bytes, 2 * bytes);
	CHECK_EQ(metrics_of(world, other ? TUTTI_KIND_SEND : TUTTI_KIND_RECV).bytes, bytes);
	CHECK_EQ(metrics_of(world, TUTTI_KIND_ALLGATHER).ended, 0);
	CHECK_EQ(metrics_of(twin, TUTTI_KIND_ALLREDUCE).ended, 0);

	CHECK_STATUS(tutti_metrics_read(world, (tutti_kind)-1, &sums), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "kind is -1");
}

Test(metrics, operations_and_bytes_are_counted_exactly_by_group_and_kind)
{
	RUN(2, counts, .modes = BOTH_TRANSPORTS);
}

Test(metrics, a_bucket_includes_its_upper_limit)
{
	static const struct {
		int64_t ns;
		int bucket;
	} cases[] = {{0, 0},    {1000, 0}, {1001, 1},     {2000, 1},
		     {2001, 2}, {4001, 3}, {1024000, 10}, {3600 * SECOND, 25}};
	static struct world world;

	for (size_t i = 0; i < LENGTH(cases); i++) {
		struct kind_metrics kind = {0};

		metrics_add_latency(&world, &kind, cases[i].ns, 3);
		cr_assert_eq(kind.latency[cases[i].bucket], 3, "%lld", (long long)cases[i].ns);
	}
}

/* Rank 2 calls the barrier at least 40 ms after the others. */
static void one_is_late(tutti_group *world)
{
	int64_t began = now_ms();
	tutti_future *barrier = this_rank() == 2 ? NULL : tutti_barrier(world, NULL);

	meet();
	if (this_rank() == 2) {
		CHECK_AWAIT(tutti_timer(world, 40));
		CHECK_AWAIT(tutti_barrier(world, NULL));
		return;
	}
	CHECK_AWAIT(barrier);

	tutti_metrics metrics = metrics_of(world, TUTTI_KIND_BARRIER);
	for (int bucket = 0; 1 << bucket < 40000; bucket++)
		CHECK_EQ(metrics.latency[bucket], 0);
	CHECK(metrics.elapsed_ns >= 40 * MILLISECOND);
	CHECK(wait_ms(world, 2) > 0);
	CHECK(wait_ms(world, 2) + wait_ms(world, 1 - this_rank()) >= 39);
	CHECK(wait_ms(world, 2) + wait_ms(world, 1 - this_rank()) <= now_ms() - began + 1);
}

/* A receive may wait for as long as its sender has nothing to say, so it blames nobody. */
static void one_never_calls(tutti_group *world)
{
	char byte = 0;

	if (this_rank() == 1) {
		CHECK_AWAIT(tutti_timer(world, 20));
		CHECK_AWAIT(tutti_send(world, &byte, 1, TUTTI_U8, 0, 0, NULL));
	} else {
		CHECK_AWAIT(tutti_recv(world, &byte, 1, TUTTI_U8, 1, 0, NULL));
		CHECK_EQ(wait_ms(world, 1), 0);
		CHECK_FAILS(tutti_barrier(world, TUTTI_OPTIONS(.timeout_ms = 50)), TUTTI_TIMEOUT,
			    "");
		CHECK(wait_ms(world, 1) >= 49);
	}
	meet();
}

Test(metrics, a_wait_counts_against_the_rank_that_is_late)
{
	RUN(3, one_is_late, .modes = MODE_SHM);
	RUN(2, one_never_calls);
}

static void loses_one(tutti_group *world)
{
	tutti_counters counters = {.size = sizeof(counters)};
	tutti_link_counters link = {.size = sizeof(link)};

	meet();
	if (this_rank() == 1)
		kill_rank(1);
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "");
	CHECK_OK(tutti_counters_read(world, &counters));
	CHECK_OK(tutti_link_counters_read(world, 1, &link));
	CHECK(counters.losses == 1 && link.lost);
	CHECK_CONTAINS(text_of(world), "\ntutti_losses_total 1\n");
	CHECK_CONTAINS(text_of(world), "failures_total{group=\"world\",kind=\"barrier\"} 1\n");
	CHECK_CONTAINS(strstr(text_of(world), "\ntutti_peer_lost{peer=\"1\",pid=\""), "\"} 1\n");
}

Test(metrics, a_loss_is_counted)
{
	RUN(2, loses_one);
}

static void barrier_in_new_group(tutti_group *parent, const char *name)
{
	tutti_group *group;

	CHECK_AWAIT(tutti_group_create(parent, both, tutti_size(parent), &group,
				       TUTTI_OPTIONS(.name = name)));
	CHECK_AWAIT(tutti_barrier(group, NULL));
	tutti_group_release(group);
}

static void writes_text(tutti_group *world)
{
	char few[8];

	barrier_in_new_group(world, "a\"b\\c\nd\xff");
	barrier_in_new_group(world, "a\"b\\c\td\xfe");
	barrier_in_new_group(world, "rows");
	CHECK_CONTAINS(text_of(world), "operations_total{group=\"rows\",kind=\"barrier\"} 1\n");
	barrier_in_new_group(world, "rows");
	barrier_in_new_group(world, NULL);
	CHECK_AWAIT(tutti_barrier(world, NULL));

	const char *text = text_of(world);
	CHECK_CONTAINS(text, "# TYPE tutti_size gauge\ntutti_size 1\n");
	CHECK_CONTAINS(text, "# TYPE tutti_operations_total counter\n");
	CHECK_CONTAINS(text, "operations_total{group=\"rows\",kind=\"barrier\"} 2\n");
	CHECK_CONTAINS(text, "operations_total{group=\"world\",kind=\"barrier\"} 2\n");
	CHECK_CONTAINS(text, "{group=\"a\\\"b\\\\c?d?\",kind=\"barrier\"} 2\n");
	CHECK_CONTAINS(
		text,
		"_bucket{group=\"rows\",kind=\"barrier\",le=\"16.777216\"} 2\n"
		"tutti_operation_seconds_bucket{group=\"rows\",kind=\"barrier\",le=\"+Inf\"} 2\n");
	CHECK(!strstr(text, "allreduce"));
	CHECK_EQ(tutti_metrics_text(world, NULL, 0), strlen(text));
	CHECK_EQ(tutti_metrics_text(world, few, sizeof(few)), strlen(text));
	CHECK_EQ(strcmp(few, "# HELP "), 0);
}

Test(metrics, the_text_adds_up_groups_by_name_and_escapes_it)
{
	RUN(1, writes_text);
}

static void churns(tutti_group *world)
{
	enum {
		WARM_UP = 2 * TOMBSTONES + SERIES_MAX,
		GROUPS = WARM_UP + 10000
	};
	size_t before = 0, length = 0;
	char name[16], line[80];

	CHECK(strlen(text_of(world))); /* which gives the world the first series */
	for (int i = 0; i < GROUPS; i++) {
		if (i == WARM_UP) {
			length = strlen(text_of(world));
			before = process_heap_bytes();
		}
		snprintf(name, sizeof(name), "g%d", i);
		barrier_in_new_group(world, name);
	}
	snprintf(line, sizeof(line), "operations_total{group=\"\",kind=\"barrier\"} %d\n",
		 GROUPS - (SERIES_MAX - 1));
	CHECK_CONTAINS(text_of(world), line);
	CHECK(strlen(text_of(world)) < length + KIB);
	CHECK(process_heap_bytes() < before + 64 * KIB);
}

Test(metrics, groups_with_ever_new_names_leave_memory_and_text_level)
{
	RUN(2, churns);
}
