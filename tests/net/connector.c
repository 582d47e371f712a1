/* Names and addresses of rank 0, on a host of the test's own with its own DNS server. */
#include "net/socket/connector.h"
#include "tests/net/fixture.h"
#include "tests/net/hosts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(connector, .init = fixture_open, .fini = fixture_close, .timeout = 60);

static struct participant members[2];

enum {
	DNS_HEADER = 12,
	DNS_TYPE_A = 1,
	DNS_SERVER_FAILURE = 2,
	DNS_NO_SUCH_NAME = 3
};

static struct {
	struct watch watch;
	enum {
		SILENT,
		KNOWS_NOTHING,
		KNOWS_ALL /* as 127.0.0.7, or with another first byte */
	} mood;
	uint8_t first_byte;
	int queries;
} dns;

/* A query is a header and a question, which ends with two bytes each of type and class. */
static void answer_query(struct watch *watch, unsigned events)
{
	static const uint8_t record[] = {0xc0, DNS_HEADER, 0, DNS_TYPE_A, 0,   1, 0, 0,
					 0,    60,         0, 4,          127, 0, 0, 7};
	uint8_t message[512 + sizeof(record)];
	union address asker;
	socklen_t asker_size = sizeof(asker);
	ssize_t got = recvfrom(watch->fd, message, 512, 0, &asker.any, &asker_size);

	(void)events;
	dns.queries += got > DNS_HEADER;
	if (got <= DNS_HEADER || dns.mood == SILENT)
		return;

	size_t size = DNS_HEADER + strlen((const char *)message + DNS_HEADER) + 1 + 4;
	bool answers = dns.mood == KNOWS_ALL && message[size - 3] == DNS_TYPE_A;
	message[2] |= 0x80; /* a response */
	message[3] = 0x80 | (dns.mood == KNOWS_NOTHING ? DNS_NO_SUCH_NAME : 0);
	if (strstr((const char *)message + DNS_HEADER, "broken")) {
		message[3] |= DNS_SERVER_FAILURE;
		answers = false;
	}
	message[7] = answers;
	message[11] = 0; /* no additional records */
	memcpy(message + size, record, sizeof(record));
	message[size + sizeof(record) - 4] = dns.first_byte;
	size += answers ? sizeof(record) : 0;
	cr_assert_gt(sendto(watch->fd, message, size, 0, &asker.any, asker_size), 0);
}

static void enter_host(const char *hosts_file)
{
	close(host_new());
	cr_assert(host_set_names(hosts_file));
}

static void start_dns(int mood)
{
	enter_host("");

	union address address = address_of("127.0.0.1", 53);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	cr_assert_eq(bind(fd, &address.any, sizeof(address.v4)), 0);
	cr_assert_eq(watch_start(&test_loop, &dns.watch, fd, POLLIN, answer_query), 0);
	dns.mood = mood;
	dns.first_byte = 127;
}

Test(connector, a_name_may_appear_in_dns_late)
{
	start_dns(KNOWS_NOTHING);
	ARRIVE(&members[0], 0, 2, .master_addr = "job-0.cluster.test");
	ARRIVE(&members[1], 1, 2, .master_addr = "job-0.cluster.test");
	RUN_UNTIL(dns.queries >= 16);
	dns.mood = KNOWS_ALL;
	RUN_UNTIL(members[1].done);
	cr_assert(members[1].endpoints, "%s", members[1].error.text);
	cr_assert_str_eq(address_text(&members[1].endpoints[0].tcp).text, "127.0.0.7:1000");
	assert_joins(members, 2);
	watch_close(&test_loop, &dns.watch);
}

Test(connector, a_ranks_own_name_may_appear_late_and_a_silent_server_holds_up_no_other_job)
{
	struct participant others[2];

	start_dns(SILENT);
	HOST_IP("address", "add", "10.0.0.0/24", "dev", "lo");
	dns.first_byte = 10;
	ARRIVE(&members[0], 0, 2, .master_addr = "10.0.0.1", .address = "node0.test");
	ARRIVE(&members[1], 1, 2, .master_addr = "10.0.0.1");
	RUN_UNTIL(dns.queries && members[1].endpoints_made);
	ARRIVE(&others[0], 0, 2, .master_port = 1000);
	ARRIVE(&others[1], 1, 2, .master_port = 1000);
	assert_joins(others, 2);
	dns.mood = KNOWS_NOTHING;
	dns.queries = 0;
	RUN_UNTIL(dns.queries >= 4);
	dns.mood = KNOWS_ALL;
	RUN_UNTIL(members[1].done);
	cr_assert(members[1].endpoints, "%s", members[1].error.text);
	cr_assert_str_eq(address_text(&members[1].endpoints[0].tcp).text, "10.0.0.7:1000");
	assert_joins(members, 2);

	dns.mood = SILENT;
	ARRIVE(&members[0], 0, 2, .master_addr = "10.0.0.1", .address = "node0.test",
	       .timeout_ms = 2000);
	assert_fails(members, 1, TUTTI_TIMEOUT,
		     "(no DNS server has answered); check TUTTI_ADDRESS");
	watch_close(&test_loop, &dns.watch);
}

Test(connector, the_search_list_goes_on_after_a_domain_whose_server_fails)
{
	start_dns(KNOWS_ALL);
	setenv("LOCALDOMAIN", "broken.test sound.test", 1);
	ARRIVE(&members[0], 0, 2, .master_addr = "127.0.0.7");
	ARRIVE(&members[1], 1, 2, .master_addr = "head", .timeout_ms = 20000);
	assert_joins(members, 2);
	watch_close(&test_loop, &dns.watch);
}

/* The stand-in for scontrol knows the nodes gpu1 to gpu9, which are no host names. */
Test(connector, rank_0_is_found_on_any_node_of_a_step_by_the_address_that_slurm_has)
{
	char folder[] = "/tmp/tutti-test-XXXXXX", path[64];

	enter_host("");
	cr_assert(mkdtemp(folder));
	(void)snprintf(path, sizeof(path), "%s/scontrol", folder);

	FILE *script = fopen(path, "w");
	cr_assert(script);
	(void)fputs("#!/bin/sh\nIFS=,\nfor node in $4; do\n"
		    "echo NodeName=$node CPUs=1 NodeAddr=127.0.0.${node#gpu} State=IDLE\ndone\n",
		    script);
	cr_assert(fclose(script) == 0 && chmod(path, 0700) == 0);
	setenv("PATH", folder, 1);
	ARRIVE(&members[0], 0, 2, .master_addr = "127.0.0.9");
	member_prepare(&members[1],
		       *TUTTI_CONFIG(.rank = 1, .world_size = 2, .master_addr = "gpu1"));
	strcpy(members[1].settings.slurm_nodes, "gpu[1-9]");
	member_start(&members[1]);
	assert_joins(members, 2);
	cr_assert(unlink(path) == 0 && rmdir(folder) == 0);
}

static void export_manifest(void)
{
	FILE *manifest = fopen(TUTTI_SOURCE_DIR "/examples/kubernetes.yaml", "r");
	char line[256], name[64], value[64];

	cr_assert(manifest);
	while (fgets(line, sizeof(line), manifest))
		if (sscanf(line, " - {name: %63[^,], value: \"%63[^\"]", name, value) == 2)
			setenv(name, value, 1);
	(void)fclose(manifest);
}

Test(connector, the_pods_of_the_indexed_job_meet_once_their_names_appear)
{
	struct participant pods[4];

	export_manifest();
	start_dns(KNOWS_NOTHING);
	for (int index = 3; index >= 0; index--) {
		setenv("JOB_COMPLETION_INDEX", (char[]){(char)('0' + index), '\0'}, 1);
		member_prepare(&pods[index], *TUTTI_CONFIG(.master_addr = ""));
		cr_assert(pods[index].settings.rank == index && pods[index].settings.size == 4);
		cr_assert_str_eq(pods[index].settings.master_addr, "tutti-0.tutti");
		member_start(&pods[index]);
	}
	RUN_UNTIL(dns.queries >= 32);
	dns.mood = KNOWS_ALL;
	assert_joins(pods, 4);
	watch_close(&test_loop, &dns.watch);
}

Test(connector, a_name_that_never_resolves_gets_one_warning_and_its_reason)
{
	start_dns(KNOWS_NOTHING);
	capture_stderr();
	ARRIVE(&members[0], 0, 2, .master_addr = "nobody.test", .timeout_ms = 3500);
	RUN_UNTIL(members[0].done);
	cr_assert_str_eq(captured_stderr(), "tutti: warning: the name 'nobody.test' does not "
					    "resolve (Name or service not known); still trying\n");
	assert_fails(
		members, 1, TUTTI_TIMEOUT,
		"3500 ms: the name 'nobody.test' does not resolve (Name or service not known)");
	watch_close(&test_loop, &dns.watch);
}

Test(connector, a_silent_dns_server_stalls_nothing_and_the_deadline_holds)
{
	struct participant waiting;

	start_dns(SILENT);
	ARRIVE(&waiting, 1, 2, .master_addr = "slow.test");
	RUN_UNTIL(dns.queries);
	ARRIVE(&members[0], 0, 2);
	ARRIVE(&members[1], 1, 2);
	assert_joins(members, 2);
	ARRIVE(&members[0], 1, 2, .master_addr = "slow.test", .timeout_ms = 200);
	assert_fails(members, 1, TUTTI_TIMEOUT, "'slow.test' does not resolve (no DNS server has");
	cr_assert_not(waiting.done);
	member_leave(&waiting);
	watch_close(&test_loop, &dns.watch);
}

Test(connector, a_lost_query_is_sent_again)
{
	start_dns(SILENT);
	ARRIVE(&members[1], 1, 2, .master_addr = "slow.test");
	RUN_UNTIL(dns.queries >= 2);
	dns.mood = KNOWS_ALL;
	ARRIVE(&members[0], 0, 2, .master_addr = "127.0.0.7");
	assert_joins(members, 2);
	watch_close(&test_loop, &dns.watch);
}

Test(connector, numeric_addresses_and_localhost_ask_no_server)
{
	static const char *const hosts[] = {"127.0.0.1", "localhost", "::ffff:127.0.0.1"};

	start_dns(SILENT);
	for (size_t i = 0; i < LENGTH(hosts); i++) {
		ARRIVE(&members[0], 0, 2, .master_addr = hosts[i]);
		ARRIVE(&members[1], 1, 2, .master_addr = hosts[i]);
		assert_joins(members, 2);
	}
	cr_assert_eq(dns.queries, 0);
	watch_close(&test_loop, &dns.watch);
}

Test(connector, every_address_of_a_name_is_tried)
{
	enter_host("::1 master\n10.9.9.9 master\n127.0.0.2 master\n127.0.0.3 master");
	ARRIVE(&members[0], 0, 2, .master_addr = "127.0.0.3");
	ARRIVE(&members[1], 1, 2, .master_addr = "master");
	assert_joins(members, 2);
}

Test(connector, a_name_that_resolves_to_loopback_still_listens_everywhere)
{
	enter_host("127.0.1.1 master");
	ARRIVE(&members[0], 0, 2, .master_addr = "master");
	ARRIVE(&members[1], 1, 2, .master_addr = "127.0.0.9");
	RUN_UNTIL(members[1].done);
	cr_assert(members[1].endpoints && address_is_wildcard(&members[0].local));
	cr_assert_str_eq(address_text(&members[1].endpoints[0].tcp).text, "127.0.0.9:1000");
	assert_joins(members, 2);
}

Test(connector, the_interface_gives_the_address)
{
	int hosts[2];

	hosts_new_pair(hosts);
	HOST_IP("address", "add", "10.2.0.1/32", "dev", "lo");
	ARRIVE(&members[0], 0, 2, .master_addr = "10.2.0.1");
	ARRIVE(&members[1], 1, 2, .master_addr = "10.2.0.1", .ifname = "wire");
	assert_joins(members, 2);
	cr_assert_str_eq(address_text(&members[0].local).text, "10.2.0.1:0");
	cr_assert_str_eq(address_text(&members[1].local).text, "10.1.0.1:0");

	HOST_IP("address", "flush", "dev", "wire");
	ARRIVE(&members[0], 0, 2, .master_addr = "10.2.0.1");
	ARRIVE(&members[1], 1, 2, .master_addr = "10.2.0.1", .ifname = "wire");
	assert_fails(members, 2, TUTTI_SYSTEM,
		     "TUTTI_IFNAME names 'wire', which has no usable address");
}

/* With one port to choose from, every attempt connects to itself. */
Test(connector, a_connection_to_itself_is_not_taken_for_rank_0)
{
	close(host_new());

	FILE *range = fopen("/proc/sys/net/ipv4/ip_local_port_range", "w");
	if (!range)
		cr_skip_test("the port range of a namespace cannot be set here");
	cr_assert(fputs("40000 40000", range) >= 0 && fclose(range) == 0);
	ARRIVE(&members[0], 1, 2, .master_port = 40000, .timeout_ms = 300);
	assert_fails(members, 1, TUTTI_TIMEOUT, "rank 0 never arrived");
	close(plain_listen(40000));
}
