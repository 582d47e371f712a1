/* Links with a long round trip, which the switch of bench/delay.c gives them. */
#include "coll/op/thresholds.h"
#include "coll/run/run.h"
#include "net/transport/tcp/tcp_link.h"
#include "tests/net/cluster.h"
#include "tests/net/hosts.h"
#include "tests/payload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(long_paths, .timeout = 300);

enum {
	HOSTS = 4
};

static int hosts[HOSTS];

static void move_in(void)
{
	CHECK(host_enter(hosts[this_rank()]));
	CHECK_EQ(unshare(CLONE_NEWUTS), 0);
	CHECK_EQ(sethostname(&"abcd"[this_rank()], 1), 0);
}

/* Runs a job with a rank on each host. The switch ends when its input does. */
static void run_with_delay(int ranks, int round_trip_ms, void (*body)(tutti_group *))
{
	char command[512], text[128];
	int ready[2], length;

	cr_assert_eq(pipe(ready), 0);
	length = snprintf(command, sizeof(command), "exec >/proc/self/fd/%d %s/bench/delay %d eth0",
			  ready[1], TUTTI_BUILD_DIR, 500 * round_trip_ms);
	for (int host = 0; host < ranks; host++)
		length += snprintf(command + length, sizeof(command) - (size_t)length,
				   " /proc/self/fd/%d", hosts[host] = host_new());

	FILE *input = popen(command, "we"); /* NOLINT(cert-env33-c): the shell only redirects */
	close(ready[1]);
	memset(text, 0, sizeof(text));
	cr_assert_gt(read(ready[0], text, sizeof(text) - 1), 0);
	if (strncmp(text, "cannot", 6) == 0)
		cr_skip_test("the switch %s", text);
	cr_assert_str_eq(text, "up\n");
	for (int host = 0; host < ranks; host++) {
		cr_assert(host_enter(hosts[host]));
		(void)snprintf(text, sizeof(text), "10.1.0.%d/24", host + 1);
		HOST_IP("address", "add", text, "dev", "eth0");
		(void)snprintf(text, sizeof(text), "02:00:00:00:00:%02x", host);
		HOST_IP("link", "set", "eth0", "address", text, "up");
	}
	RUN(ranks, body, .before = move_in, .master_addr = CLUSTER_MASTER, .modes = MODE_CALLER,
	    .seconds = 240);
	cr_assert_eq(pclose(input), 0);
}

static struct tcp_link *tcp_to_peer(tutti_group *world)
{
	return tcp_link_of(world->world->net.peers[1 - this_rank()]->link);
}

static bool holds_on_all(tutti_group *world, bool condition)
{
	CHECK_AWAIT(tutti_allreduce(world, &condition, &condition, 1, TUTTI_BOOL, TUTTI_MIN, NULL));
	return condition;
}

/* Returns the depth that the pipeline has reached. A busy machine could not reach the bandwidth
 * that calls for more connections, so the estimate is raised by hand. */
static unsigned sum_on_a_fast_path(tutti_group *world)
{
	struct sum sum = sum_start(world, LARGE, 1, NULL);
	unsigned depth = 0;

	do {
		tcp_to_peer(world)->path.bandwidth_delay = 9 * MIB;
		depth = MAX(depth, op_of(sum.future)->busy_chunks);
	} while (tutti_wait(sum.future, 1) == TUTTI_PENDING);
	CHECK_SUM(sum);
	return depth;
}

static void grows(tutti_group *world)
{
	const struct tcp_link *link = tcp_to_peer(world);

	CHECK(tcp_path(&link->link).round_trip >= 4 * MILLISECOND);
	while (!holds_on_all(world, link->path.bandwidth_delay > 0))
		CHECK_SUM(sum_start(world, LARGE, 0, NULL));
	while (!holds_on_all(world, sum_on_a_fast_path(world) > 2 * PIPELINE_DEPTH &&
					    link_to(world, 1 - this_rank()).connections >= 4))
		continue;
	CHECK(link->long_window > WINDOW_MOST_BYTES);

	struct sum sum = sum_start(world, LARGE, 2, NULL);
	tutti_wait(sum.future, 1);
	if (this_rank() == 1)
		CHECK_EQ(connect(link->rails.all[3]->stream.fd,
				 &(struct sockaddr){.sa_family = AF_UNSPEC},
				 sizeof(struct sockaddr)),
			 0);
	CHECK_SUM(sum);
	CHECK_WORKS(world);
	CHECK(link_to(world, 1 - this_rank()).reconnections > 0);
}

Test(long_paths, the_pipeline_and_the_connections_grow_and_survive_a_reset)
{
	run_with_delay(2, 4, grows);
}

static uint64_t bytes_sent(tutti_group *world)
{
	uint64_t bytes = 0;

	for (int peer = 0; peer < job_size(); peer++)
		bytes += link_to(world, peer).bytes_sent;
	return bytes;
}

enum {
	COUNTS = 4,
	LONGEST = 200003
};

struct sums {
	float all[COUNTS][LONGEST], scattered[COUNTS][LONGEST], rooted[COUNTS][LONGEST];
};

static void sum_floats(tutti_group *group, struct sums *sums)
{
	static const size_t counts[COUNTS] = {8, 3000, 40000, LONGEST};
	static float in[LONGEST];
	unsigned seed = (unsigned)this_rank();

	for (size_t i = 0; i < LONGEST; i++)
		in[i] = ldexpf((float)rand_r(&seed) / 3, rand_r(&seed) % 8);
	for (size_t n = 0; n < COUNTS; n++) {
		CHECK_AWAIT(tutti_allreduce(group, in, sums->all[n], counts[n], TUTTI_F32,
					    TUTTI_SUM, NULL));
		CHECK_AWAIT(tutti_reduce_scatter(group, in, sums->scattered[n], counts[n] / HOSTS,
						 TUTTI_F32, TUTTI_SUM, NULL));
		CHECK_AWAIT(tutti_reduce(group, in, sums->rooted[n], counts[n], TUTTI_F32,
					 TUTTI_SUM, 1, NULL));
	}
}

/* Recursive doubling sends two messages, and the direct algorithm three in one step. */
static uint64_t messages_of_a_small_sum(tutti_group *world, tutti_group *group)
{
	uint64_t before = bytes_sent(world);

	CHECK_SUM(sum_start(group, SMALL, 0, NULL));
	return (bytes_sent(world) - before) / (SMALL * sizeof(uint32_t));
}

static void skip_until_measured(tutti_group *group)
{
	while (group->context->sequence < MEASURED_SEQUENCE - 1)
		tutti_release(tutti_allreduce(group, NULL, NULL, 0, TUTTI_U8, TUTTI_SUM, NULL));
}

/* One rank passes a bad argument to the collective with which the others start to agree. */
static void changes_algorithms(tutti_group *world)
{
	static struct sums before, after;
	struct sum sums[4];

	CHECK_EQ(messages_of_a_small_sum(world, world), 2);
	sum_floats(world, &before);
	skip_until_measured(world);

	tutti_future *spoilt =
		tutti_broadcast(world, &after, 1, TUTTI_U8, -(this_rank() == 2), NULL);
	CHECK_FAILS(spoilt, this_rank() == 2 ? TUTTI_INVALID : TUTTI_ABORTED, "");
	for (size_t i = 0; i < LENGTH(sums); i++)
		sums[i] = sum_start(world, i % 2 ? SMALL : MEDIUM, i, NULL);
	for (size_t i = 0; i < LENGTH(sums); i++)
		CHECK_SUM(sums[i]);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_EQ(messages_of_a_small_sum(world, world), 3);
	sum_floats(world, &after);
	CHECK_EQ(memcmp((char *)&before, (char *)&after, sizeof(before)), 0);
}

Test(long_paths, the_algorithms_take_fewer_steps_and_give_the_same_bits)
{
	run_with_delay(HOSTS, 4, changes_algorithms);
}

static void misses_a_rank(tutti_group *world)
{
	tutti_group *group;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &group, NULL));
	skip_until_measured(group);
	CHECK_AWAIT(tutti_quiesce(group, NULL, 0));
	for (int turn = 0; turn < 2 && this_rank() != 1; turn++)
		CHECK_FAILS(tutti_barrier(group, NULL), TUTTI_ABORTED, "aborted by rank 1");
	tutti_group_release(group);
	CHECK_WORKS(world);
}

Test(long_paths, no_rank_waits_to_agree_with_one_that_has_released_the_group)
{
	run_with_delay(3, 2, misses_a_rank);
}

/* The root of a small broadcast needs nothing of the others but the measurement. */
static void refuses_a_call(tutti_group *world)
{
	int32_t x = this_rank();

	skip_until_measured(world);
	CHECK_FAILS(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM,
				    TUTTI_OPTIONS(.timeout_ms = this_rank() == 2 ? -2 : 0)),
		    this_rank() == 2 ? TUTTI_INVALID : TUTTI_ABORTED, "");
	x = this_rank();
	if (this_rank() != 0)
		meet_driving(world);
	CHECK_AWAIT(tutti_broadcast(world, &x, 1, TUTTI_I32, 0, NULL));
	CHECK_EQ(x, 0);
	if (this_rank() == 0)
		meet_driving(world);
}

Test(long_paths, a_refused_call_takes_part_in_the_measurement)
{
	run_with_delay(3, 2, refuses_a_call);
}

static void waits_for_a_rank(tutti_group *world)
{
	int32_t x = 0;

	skip_until_measured(world);
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));
	if (this_rank() == 0)
		CHECK_FAILS(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM,
					    TUTTI_OPTIONS(.timeout_ms = 20)),
			    TUTTI_TIMEOUT, "waiting for the group's measurement");
	meet_driving(world);
}

Test(long_paths, a_timeout_names_the_measurement)
{
	run_with_delay(3, 2, waits_for_a_rank);
}

/* Shared memory takes only a few of the large messages, and the rest wait in the queue. */
static void overtakes(tutti_group *world)
{
	enum {
		LARGE_ONES = 100,
		BYTES = 64 << 10
	};
	static char large[LARGE_ONES][BYTES];
	tutti_future *futures[LARGE_ONES + 1];
	char small = 0;

	CHECK_WORKS(world);
	meet_driving(world);
	if (this_rank() == 1)
		gate_wait(0, 1);
	for (uint64_t tag = 0; tag <= LARGE_ONES; tag++) {
		char *data = tag < LARGE_ONES ? large[tag] : &small;
		size_t bytes = tag < LARGE_ONES ? BYTES : 1;

		futures[tag] = this_rank() ? tutti_recv(world, data, bytes, TUTTI_U8, 0, tag, NULL)
					   : tutti_send(world, data, bytes, TUTTI_U8, 1, tag, NULL);
	}
	gate_open(0);
	CHECK_AWAIT(futures[LARGE_ONES]);
	if (this_rank() == 0)
		CHECK(link_to(world, 1).bytes_sent < sizeof(large) * 3 / 4);
	for (size_t i = 0; i < LARGE_ONES; i++)
		CHECK_AWAIT(futures[i]);
}

Test(long_paths, a_small_message_overtakes_a_deep_queue)
{
	RUN(2, overtakes, .modes = MODE_SHM | MODE_CALLER);
}
