/* Links with a connection for each interface in TUTTI_IFNAME. */
#include "runtime/base/span.h"
#include "tests/coll/failures/drill.h"
#include "tests/net/cluster.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <stdlib.h>
#include <sys/socket.h>

TestSuite(rails, .timeout = 600);

static const char *lists[4]; /* by rank, or the first for all */

static void list_interfaces(void)
{
	setenv("TUTTI_IFNAME", lists[lists[1] ? this_rank() : 0], 1);
}

static int length_of_list(int rank)
{
	const char *list = lists[lists[1] ? rank : 0];
	int length = 1;

	while ((list = strchr(list, ',')) && *list++)
		length++;
	return length;
}

/* Further rails open in the background. In these small worlds every pair has a link. */
static void await_rails(tutti_group *world)
{
	int total = 0;

	for (int peer = 0; peer < job_size(); peer++) {
		int wanted = MIN(length_of_list(peer), length_of_list(this_rank()));

		if (peer == this_rank())
			continue;
		while (link_to(world, peer).connections < wanted)
			CHECK_AWAIT(tutti_timer(world, 1));
		total += wanted + 1; /* with the liveness connection */
	}
	meet_driving(world);
	while (process_connections(AF_INET) != total) /* one of two dials that have crossed */
		CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
}

/* Messages with one tag and of all sizes keep their order, whichever rails their frames take. */
static void exchange_in_order(tutti_group *world)
{
	static const size_t counts[] = {MEDIUM, SMALL, LARGE / 4, 0, 16384, 16372, SMALL, MEDIUM};
	int right = (this_rank() + 1) % job_size(),
	    left = (this_rank() + job_size() - 1) % job_size();
	uint32_t *out[LENGTH(counts)], *in = payload_new(LARGE, POISON, 0);
	tutti_future *sends[LENGTH(counts)];

	for (size_t i = 0; i < LENGTH(counts); i++) {
		out[i] = payload_new(counts[i], this_rank(), i);
		sends[i] = tutti_send(world, out[i], counts[i], TUTTI_U32, right, 7, NULL);
	}
	for (size_t i = 0; i < LENGTH(counts); i++) {
		CHECK_AWAIT(tutti_recv(world, in, counts[i], TUTTI_U32, left, 7, NULL));
		CHECK_PAYLOAD(in, counts[i], left, i);
	}
	for (size_t i = 0; i < LENGTH(counts); i++) {
		CHECK_AWAIT(sends[i]);
		free(out[i]);
	}
	free(in);
}

static void carry_everything(tutti_group *world)
{
	struct sum early = sum_start(world, LARGE, 1, NULL); /* while the rails are still opening */

	await_rails(world);
	exchange_in_order(world);
	CHECK_WORKS(world);
	CHECK_SUM(early);
}

Test(rails, an_interface_that_is_listed_again_gets_another_connection)
{
	lists[0] = " lo, LO,lo ";
	RUN(2, carry_everything, .before = list_interfaces,
	    .modes = MODE_TCP | BOTH_LOOPS | BOTH_PROGRESS);
}

Test(rails, a_link_has_as_many_as_the_shorter_list)
{
	lists[0] = "lo,lo,lo,lo,lo,lo,lo,lo";
	lists[1] = "lo";
	lists[2] = "lo,lo";
	lists[3] = lists[0];
	RUN(4, carry_everything, .before = list_interfaces, .modes = MODE_TCP | BOTH_LOOPS);
}

/* Rank 1 looks only when rank 0 has gone, and then finds the end of every rail at once. */
static void send_and_leave(void)
{
	tutti_group *world = join_world();
	uint32_t *data = payload_new(8192, this_rank(), 0);

	await_rails(world);
	for (int i = 0; i < 4 && this_rank() == 0; i++)
		CHECK_AWAIT(tutti_send(world, data, 8192, TUTTI_U32, 1, 0, NULL));
	if (this_rank() == 1) {
		wait_until_gone(0);
		for (int i = 0; i < 4; i++) {
			payload_fill(data, 8192, POISON, 0);
			CHECK_AWAIT(tutti_recv(world, data, 8192, TUTTI_U32, 0, 0, NULL));
			CHECK_PAYLOAD(data, 8192, 0, 0);
		}
		CHECK_FAILS(tutti_recv(world, data, 1, TUTTI_U32, 0, 0, NULL), TUTTI_PEER_LOST,
			    "has finalized");
	}
	CHECK_OK(tutti_finalize(world));
	free(data);
}

Test(rails, the_last_frames_and_the_goodbye_outlast_the_end_of_the_rails)
{
	lists[0] = "lo,lo,lo";
	RUN(2, NULL, .raw = send_and_leave, .before = list_interfaces,
	    .modes = MODE_TCP | BOTH_LOOPS | BOTH_PROGRESS);
}

static void kill_the_last(void)
{
	kill_rank(job_size() - 1);
}

static void survive_a_death(tutti_group *world)
{
	int last = job_size() - 1;
	tutti_group *rest;

	sign_in();
	await_rails(world);
	CHECK_STATUS(sum_until_harmed(world, this_rank() == 0 ? kill_the_last : NULL),
		     TUTTI_PEER_LOST);
	CHECK_CONTAINS(tutti_last_error(), title_of(world, last, world));
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_EQ(tutti_size(rest), last);
	check_group_works(rest);
}

Test(rails, a_death_in_mid_transfer_is_named)
{
	lists[0] = "lo,lo";
	RUN(3, survive_a_death, .before = list_interfaces, .modes = MODE_TCP | BOTH_LOOPS);
}

static void set_cable(int network, const char *state)
{
	if (this_rank() == 0)
		on_host(SWITCHES, "ip link set h%dn%d %s", job_size() - 1, network, state);
}

static void lose_each_network_in_turn(tutti_group *world)
{
	for (int network = 1; network >= 0; network--) {
		await_rails(world);

		struct sum sum = sum_start(world, LARGE, 0, NULL);
		set_cable(network, "down");
		CHECK_SUM(sum);
		meet_driving(world);
		CHECK_SUM(sum_start(world, LARGE, 1, NULL));
		exchange_in_order(world);
		meet_driving(world);
		set_cable(network, "up");
		await_rails(world);

		uint64_t before = cluster_traffic(network).sent;
		CHECK_SUM(sum_start(world, LARGE, 2, NULL));
		CHECK(cluster_traffic(network).sent - before > LARGE / 16);
	}
}

static void list_interfaces_quietly(void)
{
	list_interfaces();
	setenv("TUTTI_LOG", "off", 1);
}

Test(rails, traffic_leaves_a_network_that_fails_and_returns_to_it)
{
	cluster_new(3, 2);
	lists[0] = "eth0,eth1";
	cluster_prepare = list_interfaces_quietly;
	RUN_ON("abc", lose_each_network_in_turn);
}

static int least_percent, most_percent;

static void weigh_the_second_network(tutti_group *world)
{
	await_rails(world);
	CHECK_SUM(sum_start(world, LARGE, 0, NULL));
	meet_driving(world);

	uint64_t first = cluster_traffic(0).sent, second = cluster_traffic(1).sent;
	int percent = (int)(100 * second / (first + second));
	CHECK_THAT(percent >= least_percent && percent <= most_percent, "it has carried %d%%",
		   percent);
}

static void run_on_two_networks(const char *second_rate, int least, int most)
{
	cluster_new(3, 2);
	cluster_shape(0, "400mbit");
	cluster_shape(1, second_rate);
	lists[0] = "eth0,eth1";
	least_percent = least;
	most_percent = most;
	cluster_prepare = list_interfaces;
	RUN_ON("abc", weigh_the_second_network);
}

Test(rails, one_operation_is_spread_over_two_networks)
{
	run_on_two_networks("400mbit", 35, 65);
}

Test(rails, a_slow_network_gets_less)
{
	run_on_two_networks("20mbit", 1, 45);
}

static _Atomic int warnings;

static void count_warning(tutti_log_level level, const char *message, void *arg)
{
	(void)level, (void)arg;
	CHECK_CONTAINS(message, "rank 2 cannot connect from eth1 to rank");
	CHECK_CONTAINS(message, "their link goes on without that network");
	warnings++;
}

static void do_without_the_second_network(void)
{
	tutti_group *world;

	CHECK_OK(tutti_init(TUTTI_CONFIG(.ifname = "eth0,eth1,eth2", .log_callback = count_warning),
			    &world));
	for (int peer = 0; peer < job_size(); peer++)
		while (peer != this_rank() &&
		       link_to(world, peer).connections < (peer == 2 || this_rank() == 2 ? 2 : 3))
			CHECK_AWAIT(tutti_timer(world, 1));
	CHECK_SUM(sum_start(world, LARGE, 0, NULL));
	CHECK_EQ(warnings, this_rank() == 2);
	CHECK_OK(tutti_finalize(world));
}

Test(rails, a_network_that_leads_nowhere_gets_one_warning_and_the_rest_are_used)
{
	cluster_new(3, 3);
	on_host(2, "ip route del 10.2.0.0/24");
	RUN_ON("abc", NULL, .raw = do_without_the_second_network);
}

static void list_loopback_too(void)
{
	tutti_group *world;

	CHECK_STATUS(tutti_init(TUTTI_CONFIG(.ifname = this_rank() ? "eth0,lo" : "eth0"), &world),
		     TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "lists 'lo', which other hosts cannot reach");
}

Test(rails, another_host_is_not_given_a_rail_on_loopback)
{
	cluster_new(2, 1);
	RUN_ON("ab", NULL, .raw = list_loopback_too);
}
