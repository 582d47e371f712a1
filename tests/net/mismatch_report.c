/* The report of a mismatch can arrive while a post on the fast path yields. The post has then sent
 * its frames, and has no call yet. */
#include "coll/run/fast_path.h"
#include "net/p2p/mismatch.h"
#include "tests/harness.h"

TestSuite(mismatch_report, .timeout = 300);

static void hear_before_the_call(tutti_group *world)
{
	const struct signature ours = {.kind = TUTTI_KIND_ALLGATHER, .count = 3, .digest = 1},
			       theirs = {.kind = TUTTI_KIND_BARRIER};
	uint32_t in = 0, out[3];

	if (this_rank() == 0) {
		group_lock(world);
		mismatch_report(world->context, 1, group_peer(world, 1), &ours, &theirs);
		runtime_leave(world->runtime);
	}
	/* After this round trip, rank 1 has sent the report back, and will not do so again. */
	if (this_rank() == 1)
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL));
	CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, !this_rank(), 0, NULL));
	if (this_rank() == 0) {
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 1, 0, NULL));
		CHECK_FAILS(tutti_allgatherv(world, &in, out, (size_t[]){1, 2}, TUTTI_U32, NULL),
			    TUTTI_MISMATCH, "counts [1, 2]");
	}
	meet_driving(world);
}

Test(mismatch_report, gets_the_details_of_a_call_that_opens_later)
{
	RUN(2, hear_before_the_call);
}
