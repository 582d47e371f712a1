/* A connection that breaks is mended, and no operation notices. */
#include "coll/group/world.h"
#include "net/transport/tcp/tcp_link.h"
#include "tests/net/cluster.h"
#include "tests/payload.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(reconnection, .timeout = 600);

#define REJECT "iifname eth0 ip protocol tcp reject with tcp reset"

/* Connecting a socket to no address resets its connection at both ends, as a firewall would. */
static void reset(int fd)
{
	CHECK_EQ(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)),
		 0);
}

/* Only for MODE_CALLER, in which no other thread uses the link. */
static struct tcp_link *tcp_to(tutti_group *world, int peer)
{
	return tcp_link_of(world->world->net.peers[peer]->link);
}

static void reset_link(tutti_group *world, int peer, bool with_liveness)
{
	const struct tcp_link *link = tcp_to(world, peer);

	if (link->state == TCP_UP)
		reset(link->rails.in->stream.fd);
	if (with_liveness && link->liveness.state == LIVENESS_OPEN)
		reset(link->liveness.watch.fd);
}

static void sum_through_resets(tutti_group *world)
{
	int right = (this_rank() + 1) % job_size();

	for (size_t round = 0; round < 6; round++) {
		struct sum sum = sum_start(world, round % 3 ? LARGE : SMALL, round, NULL);

		for (int i = 0; i < 3; i++) {
			tutti_wait(sum.future, i);
			reset_link(world, right, round % 2);
			CHECK(link_to(world, right).unacknowledged_bytes <=
			      WINDOW_MOST_BYTES + TCP_FRAME_BYTES + KIB);
		}
		CHECK_SUM(sum);
	}
	CHECK_WORKS(world);
	CHECK(link_to(world, right).reconnections > 0);

	tutti_counters all = {.size = sizeof(all)};
	CHECK_OK(tutti_counters_read(world, &all));
	CHECK(all.reconnections > 0 && all.losses == 0);
	meet_driving(world);
}

Test(reconnection, resets_from_either_end_in_mid_transfer_fail_nothing)
{
	RUN(2, sum_through_resets, .modes = MODE_TCP | MODE_CALLER | BOTH_LOOPS);
	RUN(3, sum_through_resets, .modes = MODE_TCP | MODE_CALLER);
}

/* The reset comes first, so the bytes can only arrive by being sent again. */
static void send_and_reuse(tutti_group *world)
{
	uint32_t *data = payload_new(MEDIUM, 0, 0);

	CHECK_WORKS(world);
	meet_driving(world);
	meet();
	if (this_rank() == 1) {
		reset_link(world, 0, true);
		gate_open(0);
		gate_wait(1, 1);
		payload_fill(data, MEDIUM, POISON, 0);
		CHECK_AWAIT(tutti_recv(world, data, 1000, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(data, 1000, 0, 0);
	} else {
		gate_wait(0, 1);

		tutti_future *send = tutti_send(world, data, 1000, TUTTI_U32, 1, 0, NULL);
		gate_open(1);
		CHECK_AWAIT(send);
		payload_fill(data, MEDIUM, POISON, 0);
	}
	free(data);
}

Test(reconnection, a_buffer_may_be_reused_and_its_rank_may_finalize_before_the_link_is_mended)
{
	RUN(2, send_and_reuse, .modes = MODE_TCP | MODE_CALLER | BOTH_LOOPS);
}

static void die_after_a_reset(tutti_group *world)
{
	tutti_group *alone;

	CHECK_WORKS(world);
	if (this_rank() == 0)
		reset_link(world, 1, true);
	CHECK_WORKS(world);
	while (tcp_to(world, !this_rank())->liveness.state != LIVENESS_OPEN)
		CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
	if (this_rank() == 0)
		kill_rank(0);
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "or was killed");
	CHECK_AWAIT(tutti_group_shrink(world, &alone, NULL));
	CHECK_EQ(tutti_size(alone), 1);
}

Test(reconnection, a_death_is_still_proven_afterwards)
{
	RUN(2, die_after_a_reset, .modes = MODE_TCP | MODE_CALLER);
}

static const char *encrypt_setting = "on";

static void prepare(void)
{
	setenv("TUTTI_ENCRYPT", encrypt_setting, 1);
	setenv("TUTTI_IFNAME", "eth0", 1);
}

static void sum_of_three(tutti_group *group, size_t count, uint32_t round)
{
	uint32_t *data = payload_new(count, POISON, 0);

	for (uint32_t i = 0; i < count; i++)
		data[i] = round + i + (uint32_t)this_rank();
	CHECK_AWAIT(tutti_allreduce(group, data, data, count, TUTTI_U32, TUTTI_SUM, NULL));
	for (uint32_t i = 0; i < count; i++)
		CHECK_EQ(data[i], 3 * (round + i + 1));
	free(data);
}

/* The last rank takes no part in the sums, and works the firewall on the host of rank 1. */
static void sum_behind_a_firewall(tutti_group *world)
{
	tutti_group *workers = NULL;
	int64_t end = now_ms() + (full_run() ? 60000 : 2000);

	CHECK_AWAIT(tutti_group_create(world, (const int[]){0, 1, 2}, 3, &workers, NULL));
	if (!workers) {
		for (int64_t next = now_ms(); next < end || gate_count(1) < 10; next += 100) {
			cluster_filter(1, REJECT);
			cluster_filter(1, "");
			gate_open(1);
			usleep((unsigned)MAX(next + 100 - now_ms(), 20) * 1000);
		}
		gate_open(0);
	}
	for (size_t round = 0; workers; round++) {
		bool goes_on = !gate_count(0);

		sum_of_three(workers, round % 2 ? LARGE / 2 : SMALL, (uint32_t)round);
		CHECK_AWAIT(tutti_agree(workers, &goes_on, NULL));
		if (!goes_on)
			break;
	}
	CHECK_WORKS(world);
	if (this_rank() == 1)
		CHECK(link_to(world, 0).reconnections + link_to(world, 2).reconnections > 0);
	meet_driving(world);
}

Test(reconnection, a_firewall_that_resets_every_100_ms_costs_no_operation)
{
	cluster_new(3, 1);
	cluster_need_filter(REJECT);
	cluster_prepare = prepare;
	RUN_ON("abca", sum_behind_a_firewall, .seconds = 200);
	encrypt_setting = "off";
	RUN_ON("abca", sum_behind_a_firewall, .seconds = 200);
}

/* Rank 0 stands for a proxy, which ends the idle connection in an orderly way. */
static void outlive_a_fin(tutti_group *world)
{
	const struct tcp_link *link = tcp_to(world, !this_rank());

	if (this_rank() == 0)
		CHECK_EQ(shutdown(link->liveness.watch.fd, SHUT_WR), 0);
	while (this_rank() == 1 && link->liveness.state == LIVENESS_OPEN)
		CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
	CHECK_WORKS(world);
	CHECK_WORKS(world);
	if (this_rank() == 1)
		reset_link(world, 0, false);
	CHECK_WORKS(world);
}

Test(reconnection, the_end_of_the_idle_connection_proves_nothing_once_the_peer_has_answered_since)
{
	RUN(2, outlive_a_fin, .modes = MODE_TCP | MODE_CALLER);
}

static void prepare_short_timeout(void)
{
	encrypt_setting = "off";
	prepare();
	setenv("TUTTI_HOST_TIMEOUT", "4s", 1);
}

/* Rank 0's dial wins over rank 1's once it has sent its hello. The firewall on the host of rank 1
 * drops that hello for longer than the host timeout, while rank 1's own dials get through. */
static void outlast_a_lost_hello(tutti_group *world)
{
	const struct net *net = &world->world->net;
	char drop_hello[64], drop_both[128];

	(void)snprintf(drop_hello, sizeof(drop_hello), "tcp dport %d tcp flags & psh == psh drop",
		       address_port(&net->endpoints[1].tcp));
	(void)snprintf(drop_both, sizeof(drop_both), "%s; tcp sport %d drop", drop_hello,
		       address_port(&net->endpoints[0].tcp));
	CHECK_WORKS(world);
	meet_driving(world);
	meet();
	if (this_rank() == 0)
		cluster_filter(1, drop_both);
	meet();
	reset_link(world, !this_rank(), true);
	if (this_rank() == 0) {
		while (!net->peers[1]->answer_due)
			CHECK_AWAIT(tutti_timer(world, 1));
		cluster_filter(1, drop_hello);
		CHECK_AWAIT(tutti_timer(world, 4500));
		cluster_filter(1, "");
	}
	meet_driving(world);
	CHECK_WORKS(world);
	CHECK(link_to(world, !this_rank()).reconnections > 0);
	meet_driving(world);
}

Test(reconnection, a_peer_that_turns_a_dial_down_for_its_own_is_not_lost)
{
	cluster_new(2, 1);
	cluster_need_filter(REJECT);
	cluster_prepare = prepare_short_timeout;
	RUN_ON("ab", outlast_a_lost_hello, .modes = MODE_CALLER);
}
