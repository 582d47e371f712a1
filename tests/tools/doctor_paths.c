/* `tutti doctor` on all ranks, between hosts with firewalls and shaped links. How fast a sound path
 * is, and so whether it is called slow, depends on the load, and is not checked. */
#include "tests/net/cluster.h"
#include "tests/tools/doctor_visit.h"
#include "tests/tools/run_shell.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(doctor_paths, .fini = shell_clean, .timeout = 400);

static struct visit {
	int status;
	char report[16384];
} * visits; /* by rank */

static const char *option;

static void visit(void)
{
	struct visit *own = &visits[this_rank()];

	snprintf(own->report, sizeof(own->report), "%s",
		 doctor_run((const char *const[]){option, NULL}, &own->status));
}

static void visit_all(const char *places)
{
	visits = shared_memory(strlen(places) * sizeof(*visits));
	setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* in MPI's and NCCL's libraries */
	RUN_ON(places, NULL, .raw = visit, .seconds = 300);
}

static void assert_says(int rank, int status, const char *part)
{
	cr_assert(visits[rank].status == status && report_has(visits[rank].report, part),
		  "rank %d, with status %d, lacks '%s':\n%s", rank, visits[rank].status, part,
		  visits[rank].report);
}

/* A rule for what comes in to the host. */
static void filter(int host, const char *rule)
{
	if (shell_run("PATH=$PATH:/usr/sbin nft add table inet probe", NULL)->status)
		cr_skip_test("nft is missing, or this kernel has no nftables");
	on_host(host,
		"PATH=$PATH:/usr/sbin nft 'add table inet wall; add chain inet wall in { type "
		"filter "
		"hook input priority 0; }; add rule inet wall in %s'",
		rule);
}

Test(doctor_paths, times_each_direction_and_names_the_slow_ones)
{
	cluster_new(3, 1);
	on_host(2, "tc qdisc replace dev eth0 root tbf rate 16mbit burst 16kb limit 4mb");
	visit_all("abcab");
	assert_says(0, 0, "The job has 5 ranks on 3 hosts");
	assert_says(0, 0, "slow from * (rank 2, 10.1.0.3) to * (rank 0, 10.1.0.1): * Mbit/s");
	assert_says(0, 0, "slow from * (rank 2, 10.1.0.3) to * (rank 1, 10.1.0.2): * Mbit/s");
	assert_says(0, 0, "-> check both ends' link speed");
	assert_says(0, 0, "6 paths are timed, at *. Blocked: 0.");
	for (int rank = 1; rank < 5; rank++)
		cr_assert(visits[rank].status == 0 && !visits[rank].report[0], "%s",
			  visits[rank].report);

	long slowest =
		strtol(strstr(visits->report, "timed, at ") + strlen("timed, at "), NULL, 10);
	cr_assert_leq(slowest, 18);
}

Test(doctor_paths, reports_them_as_json)
{
	cluster_new(2, 1);
	option = "--json";
	visit_all("ab");
	assert_says(0, 0, "{\"from\":1,\"to\":0,\"mbits\":[1-9]*,\"connections\":1,\"slow\":");
	check_json(visits[0].report);
	cr_assert_str_empty(visits[1].report);
}

/* Init gets by, since the host can call out. A job would hang on a link that it opens later. */
Test(doctor_paths, names_a_host_that_takes_no_calls)
{
	cluster_new(3, 1);
	filter(2, "tcp flags == syn drop");
	visit_all("abbc");
	assert_says(0, 1,
		    "(rank 0, 10.1.0.1): blocked from rank 0 to rank 3 (*) at 10.1.0.3:*timed out");
	assert_says(0, 1, "(rank 1, 10.1.0.2): blocked from rank 1 to rank 3 (*) at 10.1.0.3:");
	assert_says(0, 1, "-> let TCP through*TUTTI_PORTS");
	assert_says(0, 1, "2 paths are timed, at *. Blocked: 2.");
}

/* In a world of six, ranks 1 and 4 are no neighbours. */
Test(doctor_paths, names_a_blocked_path_that_init_does_not_use)
{
	cluster_new(3, 1);
	filter(2, "ip saddr 10.1.0.2 drop");
	visit_all("abaaca");
	assert_says(0, 1, "blocked from rank 1 to rank 4");
	assert_says(0, 1, "blocked from rank 4 to rank 1");
	assert_says(0, 1, "4 paths are timed, at *. Blocked: 2.");
}

Test(doctor_paths, names_a_blocked_path_that_fails_init)
{
	cluster_new(3, 1);
	filter(2, "ip saddr 10.1.0.2 tcp flags == syn reject with tcp reset");
	filter(1, "ip saddr 10.1.0.3 tcp flags == syn drop");
	visit_all("abc");
	assert_says(1, 1, "blocked from rank 1 to rank 2 (*) at 10.1.0.3:*refused");
	assert_says(2, 1, "blocked from rank 2 to rank 1 (*) at 10.1.0.2:*timed out");
	assert_says(0, 1, "-> see what the other ranks report");
	cr_assert(!report_has(visits[0].report, "blocked from"), "%s", visits[0].report);
}

static void shorten_timeout(void)
{
	setenv("TUTTI_TIMEOUT", "6s", 1);
}

Test(doctor_paths, names_a_host_that_cannot_reach_rank_0)
{
	cluster_new(2, 1);
	filter(0, "ip saddr 10.1.0.2 drop");
	cluster_prepare = shorten_timeout;
	visit_all("ab");
	assert_says(0, 1, "init *timed out*rank 1");
	assert_says(1, 1, "init *10.1.0.1");
	assert_says(1, 1, "-> *a path to rank 0 is blocked");
}

Test(doctor_paths, names_a_path_that_drops_large_packets)
{
	ONLY_IN_FULL_RUN("it waits for a timeout of 30 s");
	cluster_new(2, 1);
	filter(1,
	       "meta length gt 1400 ip saddr 10.1.0.1 tcp flags != syn quota over 64 kbytes drop");
	visit_all("ab");
	assert_says(0, 1, "stalled between * (rank 0, 10.1.0.1) and * (rank 1, 10.1.0.2)");
	assert_says(0, 1, "-> *MTU");
}

static void list_two_networks(void)
{
	setenv("TUTTI_IFNAME", "eth0 eth1", 1);
}

Test(doctor_paths, names_a_path_that_lacks_one_of_its_networks)
{
	cluster_new(2, 2);
	filter(1, "iifname eth1 drop");
	cluster_prepare = list_two_networks;
	visit_all("ab");
	assert_says(0, 0, "address *10.1.0.1,10.2.0.1");
	assert_says(0, 0, "-> only 1 of the 2 networks in TUTTI_IFNAME");
}
