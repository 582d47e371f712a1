/* tutti_init in real processes: bad input is named on every rank, and nothing is left open. The
 * timeout is the default ten minutes unless a test is about it. */
#include "tests/net/fixture.h"
#include "tests/net/hosts.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(init, .timeout = 120);

static int open_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void init_fails(const tutti_config *config, tutti_status status, const char *part)
{
	int before = open_descriptors();
	tutti_group *world;

	meet();
	CHECK_STATUS(tutti_init(config, &world), status);
	CHECK_CONTAINS(tutti_last_error(), part);
	CHECK(!world);
	CHECK_EQ(open_descriptors(), before);
}

static void sum_ranks(tutti_group *world)
{
	int32_t sum = tutti_rank(world), size = tutti_size(world);

	CHECK_AWAIT(tutti_allreduce(world, &sum, &sum, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_EQ(sum, size * (size - 1) / 2);
}

static void join_and_sum(void)
{
	tutti_group *world = join_world();

	sum_ranks(world);
	CHECK_OK(tutti_finalize(world));
}

static void bad_settings(void)
{
	init_fails(TUTTI_CONFIG(.rank = 2, .world_size = 2), TUTTI_INVALID, "outside the world");
	setenv("TUTTI_LOOP", "urnig", 1);
	init_fails(NULL, TUTTI_INVALID, "auto, uring and epoll");
}

Test(init, bad_settings_are_named)
{
	RUN(1, NULL, .raw = bad_settings);
}

static void two_rank_1s(void)
{
	init_fails(TUTTI_CONFIG(.rank = this_rank() > 0, .world_size = 3), TUTTI_INVALID,
		   "two processes claim rank 1");
	join_and_sum();
}

static void two_rank_0s(void)
{
	init_fails(TUTTI_CONFIG(.rank = 0, .world_size = 2), TUTTI_INVALID,
		   "two processes claim rank 0");
	meet(); /* while the other is still inside its init, there are still two */
	join_and_sum();
}

Test(init, one_rank_twice_is_named_on_every_rank_and_the_next_init_works)
{
	RUN(3, NULL, .raw = two_rank_1s, .modes = BOTH_PROGRESS);
	RUN(2, NULL, .raw = two_rank_0s);
}

static void two_sizes(void)
{
	init_fails(TUTTI_CONFIG(.rank = this_rank(), .world_size = 2 + this_rank()), TUTTI_INVALID,
		   "disagree on the world size");
	join_and_sum();
}

Test(init, disagreement_on_the_size_is_named_on_every_rank_and_the_next_init_works)
{
	RUN(2, NULL, .raw = two_sizes);
}

static void one_rank_short(void)
{
	init_fails(TUTTI_CONFIG(.rank = this_rank(), .world_size = 4, .timeout_ms = 1500),
		   TUTTI_TIMEOUT, "1500 ms: rank 3 never arrived");
}

Test(init, a_timeout_names_the_missing_rank)
{
	RUN(3, NULL, .raw = one_rank_short);
}

static void port_in_use(void)
{
	init_fails(TUTTI_CONFIG(.master_port = test_port, .timeout_ms = this_rank() ? 1000 : 0),
		   this_rank() ? TUTTI_TIMEOUT : TUTTI_SYSTEM, "in use by another program");
}

Test(init, a_port_in_use_is_named)
{
	test_port = free_port();

	int listener = plain_listen(test_port);
	RUN(2, NULL, .raw = port_in_use);
	close(listener);
}

static void unknown_name(void)
{
	CHECK(host_set_names(""));
	init_fails(TUTTI_CONFIG(.timeout_ms = 300), TUTTI_TIMEOUT,
		   "'nobody.test' does not resolve");
}

Test(init, a_name_that_does_not_resolve_is_named)
{
	host_new();
	RUN(2, NULL, .raw = unknown_name, .master_addr = "nobody.test");
}

static void wrong_token_first(void)
{
	tutti_group *world;

	setenv("TUTTI_TOKEN", "right", 1);
	if (this_rank() == 1) {
		CHECK_STATUS(tutti_init(TUTTI_CONFIG(.token = "wrong"), &world), TUTTI_INVALID);
		CHECK_CONTAINS(tutti_last_error(), "TUTTI_TOKEN");
	}
	join_and_sum();
}

Test(init, a_wrong_token_does_not_disturb_the_job)
{
	RUN(3, NULL, .raw = wrong_token_first, .modes = BOTH_TRANSPORTS);
}

static void many_rounds(void)
{
	for (int round = 0; round < (full_run() ? 500 : 25); round++)
		CHECK_OK(tutti_finalize(join_world()));
}

Test(init, rounds_follow_each_other_on_one_port)
{
	RUN(4, NULL, .raw = many_rounds, .modes = BOTH_LOOPS | BOTH_PROGRESS);
	RUN(4, NULL, .raw = many_rounds, .modes = BOTH_LOOPS, .threads = true);
}

static int hosts[2];

/* As Debian's installer leaves it: only rank 0's own host takes its name for loopback. */
static void move_to_host(void)
{
	int host = this_rank() / 2;

	CHECK(host_enter(hosts[host]));
	CHECK(host_set_names(host ? "10.1.0.1 master" : "127.0.1.1 master"));
}

static void send_to_everybody(tutti_group *world)
{
	for (int step = 1; step < job_size(); step++) {
		int32_t self = this_rank(), got = -1, from = (self + step) % job_size();
		tutti_future *sent = tutti_send(world, &self, 1, TUTTI_I32,
						(self + job_size() - step) % job_size(), 0, NULL);

		CHECK_AWAIT(tutti_recv(world, &got, 1, TUTTI_I32, from, 0, NULL));
		CHECK_AWAIT(sent);
		CHECK_EQ(got, from);
	}
}

Test(init, two_hosts_meet_although_the_master_takes_its_name_for_loopback)
{
	hosts_new_pair(hosts);
	RUN(4, send_to_everybody, .before = move_to_host, .master_addr = "master",
	    .modes = MODE_TCP);
	RUN(4, send_to_everybody, .before = move_to_host, .master_addr = "master");
}

static void loopback_interface(void)
{
	init_fails(TUTTI_CONFIG(.ifname = this_rank() == 1 ? "lo" : "wire"), TUTTI_INVALID,
		   "listens on loopback");
}

Test(init, a_loopback_interface_across_hosts_is_refused)
{
	hosts_new_pair(hosts);
	RUN(3, NULL, .raw = loopback_interface, .before = move_to_host, .master_addr = "master");
}
