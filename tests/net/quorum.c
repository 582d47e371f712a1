/* At most one side goes on after a connection has been reset, and the dead do not count. */
#include "coll/group/world.h"
#include "net/p2p/context.h"
#include "net/transport/tcp/tcp.h"
#include "net/transport/tcp/tcp_link.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(quorum, .timeout = 300);

static int survivor;
static bool in_mid_transfer;

/* In mid-transfer the dead leave data unread, so their kernels reset the links. */
static void outlive_all_others(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, 0, 0);
	tutti_group *alone;

	if (in_mid_transfer) {
		CHECK_WORKS(world);
		meet();
		for (int peer = 0; this_rank() == survivor && peer < job_size(); peer++)
			if (peer != survivor)
				CHECK_AWAIT(
					tutti_send(world, data, 1000, TUTTI_U32, peer, 0, NULL));
	}
	meet_driving(world);
	if (this_rank() != survivor)
		kill_rank(this_rank());
	CHECK_AWAIT(tutti_group_shrink(world, &alone, NULL));
	CHECK_EQ(tutti_size(alone), 1);
	free(data);
}

Test(quorum, a_rank_whose_only_peer_was_killed_goes_on_alone)
{
	survivor = 1;
	RUN(2, outlive_all_others, .modes = EVERY_MODE);
	in_mid_transfer = true;
	RUN(2, outlive_all_others, .modes = BOTH_TRANSPORTS | MODE_CALLER);
}

Test(quorum, so_does_one_that_had_no_link_to_some_of_the_dead)
{
	survivor = 11;
	RUN(12, outlive_all_others, .modes = BOTH_TRANSPORTS);
}

static void outlive_goodbyes(tutti_group *world)
{
	tutti_group *rest;

	if (this_rank() < job_size() - 2)
		return;
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_EQ(tutti_size(rest), 2);
}

Test(quorum, ranks_that_have_finalized_do_not_count)
{
	RUN(5, outlive_goodbyes, .modes = BOTH_TRANSPORTS);
}

/* Connecting a socket to no address resets its connection at both ends, as a firewall would. */
static void reset(int fd)
{
	CHECK_EQ(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)),
		 0);
}

static int resetter;
static bool resets_both;

/* Rank 0 goes on and exits. That must not pass for a death with rank 1, which looks only then. */
static void reset_a_link(tutti_group *world)
{
	tutti_group *side;
	bool flag = true;

	CHECK_WORKS(world);
	meet();
	if (this_rank() == resetter) {
		struct tcp_link *link = (struct tcp_link *)world->world->net.peers[!resetter]->link;

		reset(link->rails.in->watch.fd);
		if (resets_both)
			reset(link->liveness.watch.fd);
	}
	meet();
	if (this_rank() == 0) {
		CHECK_AWAIT(tutti_group_shrink(world, &side, NULL));
		CHECK_EQ(tutti_size(side), 1);
		kill_rank(0);
	}
	wait_until_gone(0);
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "its connection was reset");
	CHECK_FAILS(tutti_group_shrink(world, &side, NULL), TUTTI_PEER_LOST, "requires a majority");
	CHECK(!side);
	CHECK_FAILS(tutti_agree(world, &flag, NULL), TUTTI_PEER_LOST, "requires a majority");
	CHECK_OK(tutti_group_require_majority(world, false));
	CHECK_AWAIT(tutti_group_shrink(world, &side, NULL));
}

Test(quorum, after_a_reset_only_the_half_with_the_lowest_rank_goes_on)
{
	for (int i = 0; i < 4; i++) {
		resetter = i % 2;
		resets_both = i / 2;
		RUN(2, reset_a_link, .modes = MODE_TCP | MODE_CALLER);
	}
}
