/* The address at which a rank is reached, on hosts as awkward as real ones. */
#include "net/bootstrap/predict_address.h"
#include "net/join.h"
#include "tests/net/cluster.h"
#include "tests/net/hosts.h"
#include "tests/payload.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(local_address, .timeout = 300);

/* By host: variables, as "A=1 B=2", and /etc/hosts. */
static const char *variables[3], *names[3];
/* By rank: how every other host's ranks know it, or NULL. */
static const char *expected[4];
static const char *warning; /* that rank 1 gets, and no other rank */

static void apply_settings(void)
{
	int host = host_of(this_rank());
	char copy[256], *rest = copy;

	(void)snprintf(copy, sizeof(copy), "%s", variables[host] ? variables[host] : "");
	for (char *pair; (pair = strsep(&rest, " ")) && *pair;) {
		const char *name = strsep(&pair, "=");

		setenv(name, pair, 1);
	}
	CHECK(host_set_names(names[host] ? names[host] : ""));
	capture_stderr();
}

static void new_hosts(int count, int networks)
{
	cluster_new(count, networks);
	cluster_prepare = apply_settings;
}

/* Up to four ranks all have links to each other after init. */
static void check_addresses(tutti_group *world)
{
	const char *said = captured_stderr();

	if (warning && this_rank() == 1)
		CHECK_CONTAINS(said, warning);
	else
		CHECK_THAT(!said[0], "%s", said);
	for (int peer = 0; peer < job_size(); peer++)
		if (expected[peer] && host_of(peer) != host_of(this_rank()))
			CHECK_CONTAINS(link_to(world, peer).address, expected[peer]);
	CHECK_WORKS(world);
}

static void expect(const char *first, const char *second, const char *third)
{
	expected[0] = first;
	expected[1] = second;
	expected[2] = third;
}

static void add_ipv6(int host)
{
	if (access("/proc/net/if_inet6", F_OK))
		cr_skip_test("this kernel has no IPv6");
	on_host(host, "ip address add fd00::%d/64 dev eth0 nodad", host + 1);
}

static void drop_ipv4(int host)
{
	on_host(host, "ip -4 address flush dev eth0");
}

/* Every host has the same address on it. */
static void add_container_bridge(int host)
{
	on_host(host,
		"ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
}

Test(local_address, by_default_it_is_the_one_on_the_way_to_rank_0)
{
	new_hosts(3, 2);
	for (int host = 0; host < 3; host++) {
		add_container_bridge(host);
		variables[host] = "MASTER_ADDR=10.2.0.1";
	}
	expect("10.2.0.1:", "10.2.0.2:", "10.2.0.3:");
	RUN_ON("abc", check_addresses);
}

Test(local_address, the_name_of_rank_0_may_lead_to_a_container_bridge_on_its_own_host)
{
	new_hosts(2, 1);
	add_container_bridge(0);
	add_container_bridge(1);
	variables[0] = variables[1] = "MASTER_ADDR=head";
	names[0] = "172.17.0.1 head";
	names[1] = "172.17.0.1 head\n10.1.0.1 head";
	expect("10.1.0.1:", "10.1.0.2:", "10.1.0.1:");
	RUN_ON("aba", check_addresses);
}

Test(local_address, a_host_that_may_bind_any_address_does_not_take_itself_for_rank_0s)
{
	new_hosts(2, 1);
	on_host(1, "echo 1 >/proc/sys/net/ipv4/ip_nonlocal_bind");
	variables[0] = variables[1] = "MASTER_ADDR=head";
	names[0] = names[1] = "10.1.0.1 head";
	expect("10.1.0.1:", "10.1.0.2:", NULL);
	RUN_ON("ab", check_addresses);
}

Test(local_address, an_interface_an_address_or_a_name_chooses_another_network)
{
	new_hosts(3, 2);
	variables[0] = "TUTTI_IFNAME=eth1";
	variables[1] = "TUTTI_ADDRESS=10.2.0.2";
	variables[2] = "TUTTI_ADDRESS=node2-fast TUTTI_IFNAME=eth0";
	names[2] = "127.0.1.1 node2-fast\n10.2.0.99 node2-fast\n10.2.0.3 node2-fast";
	expect("10.2.0.1:", "10.2.0.2:", "10.2.0.3:");
	RUN_ON("abc", check_addresses);
}

Test(local_address, a_name_that_resolves_to_loopback_is_not_handed_out)
{
	new_hosts(2, 1);
	variables[1] = "TUTTI_ADDRESS=node1";
	names[1] = "127.0.1.1 node1\n::1 node1";
	warning = "TUTTI_ADDRESS is 'node1', which resolves only to loopback";
	expect("10.1.0.1:", "10.1.0.2:", NULL);
	RUN_ON("ab", check_addresses);
}

/* A route to a local address stands in for the translation: no interface has 10.1.0.77. */
Test(local_address, an_address_that_only_leads_to_the_host_is_handed_out_as_it_is)
{
	new_hosts(2, 1);
	on_host(0, "ip route add local 10.1.0.77 dev eth0");
	variables[0] = "TUTTI_ADDRESS=10.1.0.77 TUTTI_PORTS=50000";
	expect("10.1.0.77:50000", "10.1.0.2:", NULL);
	RUN_ON("ab", check_addresses);
}

Test(local_address, hosts_may_have_only_ipv6)
{
	new_hosts(3, 1);
	for (int host = 0; host < 3; host++) {
		add_ipv6(host);
		drop_ipv4(host);
		variables[host] =
			host == 1 ? "MASTER_ADDR=head TUTTI_IFNAME=eth0,eth0" : "MASTER_ADDR=head";
		names[host] = host ? "10.1.0.1 head\nfd00::1 head" : "127.0.1.1 head";
	}
	expect("[fd00::1]:", "[fd00::2]:", "[fd00::3]:");
	RUN_ON("abc", check_addresses);
}

/* The last rank dials the others, which have met in the family that it lacks. */
Test(local_address, a_host_with_one_family_reaches_hosts_with_both)
{
	new_hosts(3, 1);
	add_ipv6(0);
	add_ipv6(1);
	variables[0] = variables[1] = "MASTER_ADDR=fd00::1";
	RUN_ON("abc", check_addresses);

	add_ipv6(2);
	drop_ipv4(2);
	variables[0] = variables[1] = NULL;
	variables[2] = "MASTER_ADDR=fd00::1";
	RUN_ON("abc", check_addresses);
}

static void fail_to_share_a_family(void)
{
	tutti_group *world;
	tutti_status status = tutti_init(NULL, &world);

	captured_stderr();
	CHECK_EQ(status, this_rank() ? TUTTI_SYSTEM : TUTTI_PEER_LOST);
	CHECK_CONTAINS(tutti_last_error(),
		       this_rank() ? "all hosts need IPv4 or all need IPv6" : "rank");
}

Test(local_address, hosts_that_share_no_family_are_told_so_at_init)
{
	new_hosts(3, 1);
	add_ipv6(0);
	add_ipv6(2);
	drop_ipv4(2);
	variables[2] = "MASTER_ADDR=fd00::1";
	RUN_ON("abc", NULL, .raw = fail_to_share_a_family);
}

/* Passes rank 0's bytes through the job's scratch memory. */
static int broadcast(void *bytes, size_t size, void *arg)
{
	(void)arg;
	if (this_rank() == 0)
		memcpy(job_scratch(), bytes, size);
	meet();
	memcpy(bytes, job_scratch(), size);
	return 0;
}

static void meet_by_id(void)
{
	tutti_group *world;

	CHECK_OK(tutti_init(TUTTI_CONFIG(.broadcast = broadcast), &world));
	check_addresses(world);
	CHECK_OK(tutti_finalize(world));
}

/* Rules of routing are the firewall: a packet needs one of the ports at either end. */
static void open_only(int host, const char *ports)
{
	on_host(host,
		"ip rule add priority 3 ipproto tcp prohibit; for end in sport dport; do ip rule "
		"add priority 2 ipproto tcp $end %s lookup main; done",
		ports);
}

Test(local_address, a_range_of_ports_is_all_that_a_firewall_has_to_open)
{
	new_hosts(2, 2);
	open_only(1, "20000-20002");
	variables[0] = variables[1] = "TUTTI_PORTS=20000-20002 TUTTI_IFNAME=eth0,eth1";
	expected[0] = expected[2] = "10.1.0.1:2000";
	expected[1] = expected[3] = "10.1.0.2:2000";
	RUN_ON("abab", NULL, .raw = meet_by_id);
}

static void run_out_of_ports(void)
{
	tutti_group *world;

	captured_stderr();
	CHECK_STATUS(tutti_init(TUTTI_CONFIG(.ports = " 20000 : 20001"), &world), TUTTI_SYSTEM);
	CHECK_CONTAINS(tutti_last_error(),
		       "TUTTI_PORTS is 20000-20001, and needs a free port for each");
}

Test(local_address, a_range_that_is_too_small_is_named_on_every_rank)
{
	new_hosts(1, 1);
	RUN_ON("aaa", NULL, .raw = run_out_of_ports);
}

static void fall_back_to_loopback(void)
{
	tutti_group *world;

	CHECK_OK(tutti_init(TUTTI_CONFIG(.broadcast = broadcast), &world));
	CHECK_EQ(strstr(captured_stderr(), "warning: rank 0 falls back to loopback") != NULL,
		 this_rank() == 0);
	CHECK_OK(tutti_finalize(world));
}

Test(local_address, falling_back_to_loopback_gives_a_warning)
{
	new_hosts(1, 0);
	RUN_ON("aa", NULL, .raw = fall_back_to_loopback);
}

/* As containers do. Rank 0 and rank 2 are on one network, and all three have one name or three. */
static bool names_differ;

static void live_in_a_container(void)
{
	char name[16];
	int status;

	(void)snprintf(name, sizeof(name), "node%d", names_differ ? this_rank() : 0);
	CHECK_EQ(unshare(CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWPID), 0);
	CHECK_EQ(sethostname(name, strlen(name)), 0);

	pid_t first = fork();
	if (first == 0) {
		tutti_group *world = join_world();

		check_addresses(world);
		for (int peer = 0; peer < job_size(); peer++)
			if (peer != this_rank())
				CHECK_CONTAINS(link_to(world, peer).transport,
					       host_of(peer) == host_of(this_rank()) ? "shm"
										     : "tcp");
		CHECK_OK(tutti_finalize(world));
		_exit(0);
	}
	CHECK(waitpid(first, &status, 0) == first && status == 0);
	expect_death(); /* its namespace has ended, so a leak check could start no thread */
	_exit(0);
}

Test(local_address, ranks_share_memory_when_they_can_whatever_their_host_names_say)
{
	new_hosts(2, 1);
	RUN_ON("aba", NULL, .raw = live_in_a_container);
	names_differ = true;
	RUN_ON("aba", NULL, .raw = live_in_a_container);
}

static void check_prediction(const tutti_config *config, tutti_status status, const char *wanted)
{
	char text[TUTTI_ADDRESS_MAX];
	struct settings settings;
	struct error error;

	CHECK_EQ(net_configure(&settings, config, &error), TUTTI_OK);
	CHECK_EQ(address_predict(&settings, text, &error), status);
	if (status == TUTTI_OK)
		CHECK_THAT(strcmp(text, wanted) == 0, "'%s' is not '%s'", text, wanted);
	else
		CHECK_CONTAINS(error.text, wanted);
}

static void predict_addresses(void)
{
	captured_stderr();
	check_prediction(NULL, TUTTI_OK, "10.1.0.2");
	check_prediction(TUTTI_CONFIG(.master_addr = "head"), TUTTI_OK, "10.2.0.2");
	check_prediction(TUTTI_CONFIG(.master_addr = "localhost", .ifname = "eth1"), TUTTI_OK,
			 "127.0.0.1");
	check_prediction(TUTTI_CONFIG(.ifname = "eth1,eth0"), TUTTI_OK, "10.2.0.2,10.1.0.2");
	check_prediction(TUTTI_CONFIG(.address = "10.2.0.2"), TUTTI_OK, "10.2.0.2");
	check_prediction(TUTTI_CONFIG(.broadcast = broadcast), TUTTI_OK, "");
	check_prediction(TUTTI_CONFIG(.master_addr = "10.9.0.1"), TUTTI_SYSTEM,
			 "no route to MASTER_ADDR");
	check_prediction(TUTTI_CONFIG(.address = "nobody"), TUTTI_TIMEOUT,
			 "TUTTI_ADDRESS: the name 'nobody'");
}

Test(local_address, the_choice_can_be_seen_without_a_job)
{
	new_hosts(2, 2);
	names[1] = "10.9.0.1 head\n10.2.0.1 head";
	RUN_ON("b", NULL, .raw = predict_addresses);
}
