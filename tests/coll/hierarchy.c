/* Collectives over hosts with several ranks each, which are network namespaces here. */
#include "coll/op/thresholds.h"
#include "tests/coll/model/model.h"
#include "tests/net/cluster.h"
#include "tests/net/hosts.h"

#include <stdlib.h>

TestSuite(hierarchy, .timeout = 600);

/* By rank: unequal, and not in order. An 'x' shares no memory, and so is a host of its own. */
static const char *placement;
static int hosts[2];

static void move_in(void)
{
	char place = placement[this_rank()];

	CHECK(host_enter(hosts[place == 'b']));
	setenv("TUTTI_TRANSPORT", place == 'x' ? "tcp" : "auto", 1);
}

static void run_placed(const char *places, void (*body)(tutti_group *))
{
	placement = places;
	RUN((int)strlen(places), body, .before = move_in, .master_addr = "10.1.0.1",
	    .seconds = 300);
}

static void matches_the_model(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t random = (uint64_t)tutti_size(world);
	int size = tutti_size(world), rounds = full_run() ? 40 : size;

	for (size_t v = 0; v < variant_count; v++) {
		for (int round = 0; round < rounds; round++) {
			struct call call = call_random(&random, variants[v], size);

			call.root = round % size;
			if (round % size == (int)v % size && call.user == BUILT_IN &&
			    call.form != COALESCED && call.form != MULTI)
				call.count = CHUNK_MOST_BYTES / size / element_size(&call) + 77;
			trial_finish(trial_start(world, &call, &user, NULL));
		}
	}
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

Test(hierarchy, every_form_matches_the_model_on_uneven_hosts)
{
	hosts_new_pair(hosts);
	run_placed("abbab", matches_the_model);
	run_placed("aabxba", matches_the_model);
}

static uint64_t bytes_sent_by_tcp(tutti_group *world)
{
	uint64_t sum = 0;

	for (int peer = 0; peer < tutti_size(world); peer++) {
		tutti_link_counters link = link_to(world, peer);

		sum += strcmp(link.transport, "tcp") == 0 ? link.bytes_sent : 0;
	}
	return sum;
}

/* Awaits the operation, and checks what all ranks together have sent over the network for it. */
static void check_traffic(tutti_group *world, tutti_future *operation, uint64_t *before,
			  size_t expected)
{
	CHECK_AWAIT(operation);

	uint64_t sent = bytes_sent_by_tcp(world) - *before;
	CHECK_AWAIT(tutti_allreduce(world, &sent, &sent, 1, TUTTI_U64, TUTTI_SUM, NULL));
	CHECK_EQ(sent, expected);
	*before = bytes_sent_by_tcp(world);
}

static void crosses_once(tutti_group *world)
{
	enum {
		EACH = 300000,
		ALL = 5 * EACH
	};
	static char in[ALL], out[ALL];
	uint64_t sent = bytes_sent_by_tcp(world);

	check_traffic(world, tutti_allreduce(world, in, out, ALL, TUTTI_U8, TUTTI_SUM, NULL), &sent,
		      2 * ALL);
	check_traffic(world, tutti_reduce(world, in, out, ALL, TUTTI_U8, TUTTI_SUM, 4, NULL), &sent,
		      ALL);
	check_traffic(world, tutti_broadcast(world, out, ALL, TUTTI_U8, 3, NULL), &sent, ALL);
	check_traffic(world, tutti_allgather(world, in, out, EACH, TUTTI_U8, NULL), &sent, ALL);
	check_traffic(world, tutti_reduce_scatter(world, in, out, EACH, TUTTI_U8, TUTTI_SUM, NULL),
		      &sent, ALL);
}

Test(hierarchy, data_crosses_the_network_once_for_each_host)
{
	hosts_new_pair(hosts);
	run_placed("abbab", crosses_once);
}

/* Awaits the operation, and checks that this rank has carried about as much as the others on its
 * host. */
static void check_share(tutti_group *world, tutti_group *host, uint64_t *before,
			tutti_future *operation)
{
	CHECK_AWAIT(operation);

	uint64_t sent = bytes_sent_by_tcp(world) - *before, mean;
	CHECK_AWAIT(tutti_allreduce(host, &sent, &mean, 1, TUTTI_U64, TUTTI_AVG, NULL));
	CHECK_THAT(sent <= mean + mean / 4 && sent >= mean - mean / 4,
		   "%zu bytes, and a mean of %zu", (size_t)sent, (size_t)mean);
	*before += sent;
}

static void shares_the_work(tutti_group *world)
{
	size_t all = 6 * CHUNK_MOST_BYTES, each = all / (size_t)job_size();
	char *in = calloc(all, 1), *out = calloc(all, 1);
	tutti_group *host;

	CHECK_AWAIT(tutti_group_split(world, placement[this_rank()], 0, &host, NULL));

	uint64_t sent = bytes_sent_by_tcp(world);
	check_share(world, host, &sent,
		    tutti_allreduce(world, in, out, all, TUTTI_U8, TUTTI_SUM, NULL));
	check_share(world, host, &sent,
		    tutti_reduce(world, in, out, all, TUTTI_U8, TUTTI_SUM, 1, NULL));
	check_share(world, host, &sent, tutti_broadcast(world, out, all, TUTTI_U8, 2, NULL));
	check_share(world, host, &sent, tutti_allgather(world, in, out, each, TUTTI_U8, NULL));
	check_share(world, host, &sent,
		    tutti_reduce_scatter(world, in, out, each, TUTTI_U8, TUTTI_SUM, NULL));
	tutti_group_release(host);
	free(out);
	free(in);
}

Test(hierarchy, every_rank_carries_its_share_across_the_network)
{
	hosts_new_pair(hosts);
	run_placed("abbab", shares_the_work);
	run_placed("aaba", shares_the_work);
}

enum {
	HOSTS = 4,
	BLOCK = 400000, /* bytes for each rank */
};

/* Awaits the operation, and checks what the hosts' interfaces have sent for it, in all. Headers and
 * acknowledgements add a little. */
static void check_wire(tutti_group *world, uint64_t *before, tutti_future *operation,
		       size_t payload)
{
	CHECK_AWAIT(operation);
	meet_driving(world);

	uint64_t now = cluster_traffic(0).sent, sent = now - *before;
	for (int rank = 0; rank < this_rank(); rank++)
		sent = host_of(rank) == host_of(this_rank()) ? 0 : sent;
	*before = now;
	meet_driving(world);
	CHECK_AWAIT(tutti_allreduce(world, &sent, &sent, 1, TUTTI_U64, TUTTI_SUM, NULL));
	CHECK_THAT(sent >= payload && sent < payload + payload / 4,
		   "%zu bytes for a payload of %zu", (size_t)sent, payload);
}

static void crosses_each_cable_once(tutti_group *world)
{
	size_t all = (size_t)job_size() * BLOCK;
	char *in = calloc(all, 1), *out = calloc(all, 1);

	meet_driving(world);

	uint64_t sent = cluster_traffic(0).sent;
	meet_driving(world);
	check_wire(world, &sent, tutti_allreduce(world, in, out, all, TUTTI_U8, TUTTI_SUM, NULL),
		   2 * (HOSTS - 1) * all);
	check_wire(world, &sent, tutti_reduce(world, in, out, all, TUTTI_U8, TUTTI_SUM, 6, NULL),
		   (HOSTS - 1) * all);
	check_wire(world, &sent, tutti_broadcast(world, out, all, TUTTI_U8, 5, NULL),
		   (HOSTS - 1) * all);
	check_wire(world, &sent, tutti_allgather(world, in, out, BLOCK, TUTTI_U8, NULL),
		   (HOSTS - 1) * all);
	check_wire(world, &sent,
		   tutti_reduce_scatter(world, in, out, BLOCK, TUTTI_U8, TUTTI_SUM, NULL),
		   (HOSTS - 1) * all);
	free(out);
	free(in);
}

Test(hierarchy, the_cables_of_4_hosts_carry_as_much_as_with_one_rank_each)
{
	cluster_new(HOSTS, 1);
	RUN_ON("aabbccdd", crosses_each_cable_once);
	RUN_ON("abcdbdbab", crosses_each_cable_once);
}

static uint64_t *barrier_bytes; /* that host 0 has sent */

/* Without the hierarchy its 3 ranks would send 8 frames or more for each, in place of 2. */
static void weigh_barriers(tutti_group *world)
{
	meet_driving(world);

	uint64_t before = cluster_traffic(0).sent;
	for (int i = 0; i < 200; i++)
		CHECK_AWAIT(tutti_barrier(world, NULL));
	if (this_rank() == 0)
		*barrier_bytes = cluster_traffic(0).sent - before;
}

Test(hierarchy, a_barrier_costs_a_host_of_3_ranks_no_more_traffic_than_a_host_of_one)
{
	barrier_bytes = shared_memory(sizeof(*barrier_bytes));
	cluster_new(HOSTS, 1);
	RUN_ON("abcd", weigh_barriers);

	uint64_t alone = *barrier_bytes;
	RUN_ON("abcdabcda", weigh_barriers);
	cr_assert_lt(*barrier_bytes, 2 * alone);
}
