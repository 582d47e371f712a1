/* Builds the cluster with ip and tc. */
#include "tests/net/cluster.h"

#include "tests/net/hosts.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void (*cluster_prepare)(void);

static int switches, hosts[CLUSTER_HOSTS_MAX], host_count;
static const char *placement;

static bool succeeds(int host, const char *command)
{
	int status = -1;
	pid_t pid = fork();

	if (pid == 0) {
		if (host_enter(host == SWITCHES ? switches : hosts[host]))
			execl("/bin/sh", "sh", "-ec", command, NULL);
		_exit(1);
	}
	while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status == 0;
}

void on_host(int host, const char *format, ...)
{
	char command[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	CHECK_THAT(succeeds(host, command), "on host %d, this has failed: %s", host, command);
}

/* Without link-local addresses, a host sends nothing of its own accord. */
static void lay_cable(int host, int network)
{
	on_host(SWITCHES,
		"port=h%dn%d; printf '%%s\\n' \"link add $port type veth peer name eth%d netns "
		"/proc/self/fd/%d\" \"link set $port addrgenmode none\" \"link set $port master "
		"net%d up\" | ip -batch -",
		host, network, network, hosts[host], network);
	on_host(host,
		"eth=eth%d; printf '%%s\\n' \"link set $eth addrgenmode none\" \"address add "
		"10.%d.0.%d/24 dev $eth\" \"link set $eth up\" | ip -batch -",
		network, network + 1, host + 1);
}

void cluster_new(int count, int networks)
{
	cr_assert_leq(count, CLUSTER_HOSTS_MAX);
	for (host_count = 0; host_count < count; host_count++)
		hosts[host_count] = host_new();
	switches = host_new();
	HOST_IP("link", "add", "spare", "type", "veth");
	for (int network = 0; network < networks; network++) {
		char name[16];

		(void)snprintf(name, sizeof(name), "net%d", network);
		HOST_IP("link", "add", name, "up", "type", "bridge", "mcast_snooping", "0");
		for (int host = 0; host < count; host++)
			lay_cable(host, network);
	}
}

void cluster_shape(int network, const char *rate)
{
	char command[128];

	(void)snprintf(command, sizeof(command),
		       "tc qdisc replace dev eth%d root tbf rate %s burst 128kb limit 4mb", network,
		       rate);
	for (int host = 0; host < host_count; host++)
		if (!succeeds(host, command))
			cr_skip_test("this kernel refuses '%s'", command);
}

#define FILTER \
	"PATH=$PATH:/usr/sbin; echo 'flush ruleset; table ip wall { chain in { type filter hook " \
	"input priority 0; %s; " \
	"}; }' | nft %s -f -"

void cluster_filter(int host, const char *rules)
{
	on_host(host, FILTER, rules, "");
}

void cluster_need_filter(const char *rules)
{
	char command[512];

	(void)snprintf(command, sizeof(command), FILTER, rules, "--check");
	if (!succeeds(0, command))
		cr_skip_test("nftables refuses '%s' here", rules);
}

void cluster_place(const char *places)
{
	placement = places;
}

int host_of(int rank)
{
	return placement[rank] - (placement[rank] < 'a' ? 'A' - 26 : 'a');
}

tutti_link_counters link_to(tutti_group *world, int peer)
{
	tutti_link_counters link = {.size = sizeof(link)};

	CHECK_OK(tutti_link_counters_read(world, peer, &link));
	return link;
}

void cluster_move_in(void)
{
	CHECK(host_enter(hosts[host_of(this_rank())]));
	setenv("MASTER_ADDR", CLUSTER_MASTER, 1);
	if (cluster_prepare)
		cluster_prepare();
}

struct traffic cluster_traffic(int network)
{
	struct traffic traffic = {0};
	struct ifaddrs *all;
	char name[16];

	(void)snprintf(name, sizeof(name), "eth%d", network);
	CHECK_EQ(getifaddrs(&all), 0);
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		const struct rtnl_link_stats *counts = at->ifa_data;

		if (counts && strcmp(at->ifa_name, name) == 0)
			traffic = (struct traffic){counts->rx_bytes, counts->tx_bytes};
	}
	freeifaddrs(all);
	return traffic;
}
