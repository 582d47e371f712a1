/* Ranks that are dead or have finalized do not count towards a quorum. */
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
