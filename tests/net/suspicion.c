/* Who is lost when hosts cannot reach each other, and who is not. */
#include "tests/coll/failures/drill.h"
#include "tests/net/cluster.h"
#include "tests/payload.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(suspicion, .timeout = 600);

static const char *rules; /* of the firewall on host 1 */
static int leaving_host;
static const char *reason;

static void shorten_timeout(void)
{
	setenv("TUTTI_HOST_TIMEOUT", "4s", 1);
	setenv("TUTTI_LOG", "off", 1);
}

static void raise_firewall(void)
{
	cluster_filter(1, rules);
}

/* The ranks of one host are lost together, so one shrink is rid of them all. */
static void lose_one_host(tutti_group *world)
{
	tutti_group *rest = world;
	int staying = 0;

	for (int rank = 0; rank < job_size(); rank++)
		staying += host_of(rank) != leaving_host;
	CHECK_WORKS(world);
	meet_driving(world);
	CHECK_STATUS(sum_until_harmed(world, this_rank() == 0 ? raise_firewall : NULL),
		     TUTTI_PEER_LOST);
	if (host_of(this_rank()) == leaving_host) {
		CHECK_FAILS(tutti_group_shrink(world, &rest, NULL), TUTTI_PEER_LOST, "");
		meet();
		return;
	}
	CHECK_CONTAINS(tutti_last_error(), reason);
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_EQ(tutti_size(rest), staying);
	check_group_works(rest);
	meet_driving(world);
}

static void run_with_firewall(int hosts, const char *places)
{
	cluster_new(hosts, 1);
	cluster_need_filter(rules);
	cluster_prepare = shorten_timeout;
	RUN_ON(places, lose_one_host);
}

Test(suspicion, only_the_ranks_of_a_host_that_stops_receiving_are_lost)
{
	rules = "iifname eth0 drop";
	leaving_host = 1;
	reason = "its host does not answer";
	run_with_firewall(4, "aabbccdd");
}

Test(suspicion, of_two_hosts_that_cannot_reach_each_other_only_one_goes)
{
	rules = "ip saddr 10.1.0.3 drop";
	leaving_host = 2;
	reason = "could not reach each other";
	run_with_firewall(4, "abcd");
}

Test(suspicion, refusals_prove_no_death_so_only_the_half_with_rank_0_goes_on)
{
	rules = "iifname eth0 ip protocol tcp reject with tcp reset";
	leaving_host = 1;
	reason = "it may still be running";
	run_with_firewall(2, "ab");
}

/* Rank 0 shares a host with rank 1, and stands for the hypervisor. The kernels' clocks run on, so
 * they give up on every connection. */
static void outlast_a_pause(tutti_group *world)
{
	struct sum sum = sum_start(world, LARGE, 0, NULL);

	if (this_rank() == 0) {
		for (int rank = 1; rank < job_size(); rank++)
			stop_rank(rank);
		cluster_filter(1, rules);
		sleep(6);
		cluster_filter(1, "");
		for (int rank = 1; rank < job_size(); rank++)
			continue_rank(rank);
	}
	CHECK_SUM(sum);
	CHECK_WORKS(world);
}

Test(suspicion, a_pause_of_the_whole_job_that_outlasts_the_host_timeout_loses_nobody)
{
	rules = "iifname eth0 drop";
	cluster_new(2, 1);
	cluster_need_filter(rules);
	cluster_prepare = shorten_timeout;
	RUN_ON("aabb", outlast_a_pause, .modes = MODE_CALLER);
}

static void stay_idle(tutti_group *world)
{
	CHECK_SUM(sum_start(world, SMALL, 0, NULL));
	CHECK_AWAIT(tutti_timer(world, full_run() ? 30000 : 6000));
	CHECK_SUM(sum_start(world, SMALL, 1, NULL));
}

Test(suspicion, idle_ranks_are_not_lost)
{
	RUN(full_run() ? JOB_RANKS : 16, stay_idle, .before = shorten_timeout, .modes = MODE_TCP);
}
