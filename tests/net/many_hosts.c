/* Jobs on clusters of namespaces: many hosts, shaped links, a pulled cable and a partition. */
#include "tests/coll/failures/drill.h"
#include "tests/net/cluster.h"
#include "tests/payload.h"

#include <stdlib.h>

#define FOUR_OF_TWO "aabbccdd"
#define THIRTY_TWO_OF_ONE "abcdefghijklmnopqrstuvwxyzABCDEF"

TestSuite(many_hosts, .timeout = 600);

static void matches_the_model(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t random = 5;

	for (size_t v = 0; v < variant_count; v++) {
		struct call call = drill_call(&random, variants[v], job_size(), 300000);

		trial_finish(trial_start(world, &call, &user, NULL));
	}
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

static void use_both_networks(void)
{
	setenv("TUTTI_IFNAME", "eth0,eth1", 1);
}

Test(many_hosts, every_form_matches_the_model_on_4_hosts_of_2_with_one_network_or_two)
{
	cluster_new(4, 2);
	RUN_ON(FOUR_OF_TWO, matches_the_model, .seconds = 250);
	cluster_prepare = use_both_networks;
	RUN_ON(FOUR_OF_TWO, matches_the_model, .seconds = 250);
}

/* No alltoall: a kernel remembers 1,024 neighbours, and all namespaces share that limit. */
static void work_with_few_links(tutti_group *world)
{
	int32_t own = this_rank(), all[32], links = 0;

	CHECK_WORKS(world);
	CHECK_AWAIT(tutti_allgather(world, &own, all, 1, TUTTI_I32, NULL));
	for (int rank = 0; rank < job_size(); rank++)
		CHECK_EQ(all[rank], rank);
	CHECK_AWAIT(tutti_broadcast(world, &own, 1, TUTTI_I32, 16, NULL));
	CHECK_EQ(own, 16);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	for (int peer = 0; peer < job_size(); peer++)
		links += strcmp(link_to(world, peer).transport, "tcp") == 0;
	CHECK_EQ(links, 9); /* at distances 1, 2, 4 and 8 each way, and 16 */
}

Test(many_hosts, each_of_32_hosts_needs_only_9_links)
{
	cluster_new(32, 1);
	RUN_ON(THIRTY_TWO_OF_ONE, work_with_few_links, .seconds = 250);
}

static uint64_t *start_up_bytes; /* by rank */

static void weigh_the_start(void)
{
	struct traffic before = cluster_traffic(0);

	setenv("TUTTI_HOST_TIMEOUT", "1h", 1); /* or a slow machine would add keepalive probes */
	meet(); /* so that nobody has to dial again and again until rank 0 is there */

	tutti_group *world = join_world();
	meet_driving(world);

	struct traffic after = cluster_traffic(0);
	start_up_bytes[this_rank()] = after.sent + after.received - before.sent - before.received;
	meet_driving(world);
	CHECK_OK(tutti_finalize(world));
}

static double mean_start_up_bytes(int size)
{
	char places[sizeof(THIRTY_TWO_OF_ONE)] = "";
	double sum = 0;

	memcpy(places, THIRTY_TWO_OF_ONE, (size_t)size);
	RUN_ON(places, NULL, .raw = weigh_the_start, .seconds = 250);
	for (int rank = 0; rank < size; rank++)
		sum += (double)start_up_bytes[rank];
	cr_log_info("%d hosts: %.0f bytes for a rank on average, and %.0f for rank 0", size,
		    sum / size, (double)start_up_bytes[0]);
	return sum / size;
}

/* The square would be 16 times as much. tests/simulation.c looks at larger jobs, and at rank 0. */
Test(many_hosts, start_up_traffic_for_a_rank_does_not_grow_with_the_square_of_the_size)
{
	start_up_bytes = shared_memory(32 * sizeof(uint64_t));
	cluster_new(32, 1);

	double few = mean_start_up_bytes(8), many = mean_start_up_bytes(32);
	cr_assert(many > few && many < 6 * few, "%.0f bytes, then %.0f", few, many);
}

/* The large one takes seconds, so this compares no times that a busy machine could disturb. */
static void overtake(tutti_group *world)
{
	CHECK_WORKS(world);

	uint64_t sent = cluster_traffic(0).sent;
	struct sum large = sum_start(world, LARGE, 1, NULL);

	while (cluster_traffic(0).sent < sent + LARGE / 4)
		tutti_wait(large.future, 5);
	CHECK_SUM(sum_start(world, SMALL, 2, NULL));
	CHECK_STATUS(tutti_test(large.future), TUTTI_PENDING);
	CHECK_SUM(large);
}

Test(many_hosts, a_small_allreduce_overtakes_a_large_one_on_shaped_links)
{
	cluster_new(4, 1);
	cluster_shape(0, "30mbit");
	RUN_ON("abcd", overtake);
}

static int first_apart; /* the ranks from this one on are cut off */
static const char *rewiring;

static void rewire(void)
{
	on_host(SWITCHES, "%s", rewiring);
}

static void be_impatient(void)
{
	setenv("TUTTI_HOST_TIMEOUT", "3s", 1);
}

static void go_on_apart(tutti_group *world)
{
	bool near = this_rank() < first_apart, named = false;
	tutti_group *side;

	sign_in();
	CHECK_WORKS(world);
	meet_driving(world);
	CHECK_EQ(sum_until_harmed(world, this_rank() == 0 ? rewire : NULL), TUTTI_PEER_LOST);
	CHECK_CONTAINS(tutti_last_error(), "is lost: its host does not answer");
	for (int rank = 0; rank < job_size(); rank++)
		named |= (rank < first_apart) != near &&
			 strstr(tutti_last_error(), title_of(world, rank, world));
	CHECK(named);
	if (!near) {
		CHECK_FAILS(tutti_group_shrink(world, &side, NULL), TUTTI_PEER_LOST, "majority");
		CHECK_OK(tutti_group_require_majority(world, false));
	}
	CHECK_AWAIT(tutti_group_shrink(world, &side, NULL));
	CHECK_EQ(tutti_size(side), near ? first_apart : job_size() - first_apart);
	check_group_works(side);
	meet_driving(world);
}

static void run_harmed(int first, const char *command)
{
	cluster_new(4, 1);
	cluster_prepare = be_impatient;
	first_apart = first;
	rewiring = command;
	RUN_ON(FOUR_OF_TWO, go_on_apart, .seconds = 120);
}

Test(many_hosts, a_pulled_cable_costs_only_the_ranks_of_its_host)
{
	run_harmed(6, "ip link set h3n0 down");
}

/* Two hosts move to another switch, and no interface loses its carrier. */
Test(many_hosts, the_half_without_rank_0_goes_on_only_if_it_opts_out)
{
	run_harmed(4, "printf '%s\\n' 'link add other up type bridge' 'link set h2n0 master other' "
		      "'link set h3n0 master other' | ip -batch -");
}
