/* Revoke, evict, recover and the queries, in a job that admits nobody. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"

#include <string.h>
#include <unistd.h>

TestSuite(recovery, .timeout = 300);

/* Awaits a failure that blames exactly one rank. */
static void check_blames(tutti_future *future, tutti_status status, const char *words, int rank)
{
	int culprits[2] = {-1, -1};

	CHECK_STATUS(tutti_wait(future, TUTTI_FOREVER), status);
	CHECK_CONTAINS(tutti_future_error(future), words);
	CHECK_EQ(tutti_future_culprits(future, NULL, 0), 1);
	CHECK_EQ(tutti_future_culprits(future, culprits, 2), 1);
	CHECK_EQ(culprits[0], rank);
	CHECK_EQ(culprits[1], -1);
	tutti_release(future);
}

static tutti_member_info member_of(const tutti_group *group, int rank)
{
	tutti_member_info member = {.size = sizeof(member)};

	CHECK_OK(tutti_group_member(group, rank, &member));
	return member;
}

static tutti_group *recover(tutti_group *group, int size, int64_t timeout_ms)
{
	tutti_group *next;

	CHECK_AWAIT(tutti_group_recover(group, &next, TUTTI_OPTIONS(.timeout_ms = timeout_ms)));
	CHECK_EQ(tutti_size(next), size);
	check_group_works(next);
	return next;
}

static void revoke_everything(tutti_group *world)
{
	static char large[1 << 20];
	int rank = this_rank(), next = (rank + 1) % job_size();
	tutti_group *other;
	bool flag = true;
	char byte = 0;

	CHECK_AWAIT(tutti_group_split(world, 0, 0, &other, NULL));
	CHECK_AWAIT(tutti_send(world, &byte, 1, TUTTI_U8, next, 7, NULL));

	tutti_future *pending[] = {
		tutti_recv(world, &byte, 1, TUTTI_U8, next, 1, NULL),
		tutti_recv(world, &byte + 1, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 2, NULL),
		tutti_send(world, large, sizeof(large), TUTTI_U8, next, 3, NULL),
		rank == 2 ? tutti_recv(world, NULL, 0, TUTTI_U8, 0, 4, NULL)
			  : tutti_barrier(world, NULL),
	};
	tutti_future *changed = tutti_group_changed(world);
	CHECK_AWAIT(tutti_barrier(other, NULL));
	CHECK_STATUS(tutti_wait(changed, 0), TUTTI_PENDING);
	meet_driving(world);
	if (rank == 2)
		CHECK_OK(tutti_group_revoke(world, "the client has\nhung up"));
	for (size_t i = 0; i < LENGTH(pending); i++)
		check_blames(pending[i], TUTTI_ABORTED,
			     "has revoked the group: the client has?hung up", 2);
	CHECK_AWAIT(changed);
	check_blames(tutti_send(world, &byte, 1, TUTTI_U8, next, 7, NULL), TUTTI_ABORTED,
		     "rank 2 (", 2);
	check_blames(tutti_recv(world, &byte, 1, TUTTI_U8, (rank + job_size() - 1) % job_size(), 7,
				NULL),
		     TUTTI_ABORTED, "revoked", 2);
	check_blames(tutti_allreduce(world, &byte, &byte, 1, TUTTI_U8, TUTTI_SUM, NULL),
		     TUTTI_ABORTED, "revoked", 2);
	check_group_works(other);
	CHECK_FAILS(tutti_group_grow(world, &other, NULL), TUTTI_ABORTED, "revoked");
	CHECK_AWAIT(tutti_agree(world, &flag, NULL));
	CHECK_AWAIT(tutti_group_shrink(world, &other, NULL));
	check_group_works(other);
	recover(world, job_size(), 0);
}

Test(recovery, a_revoke_ends_all_work_of_one_group)
{
	RUN(5, revoke_everything, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

static void revoke_before_others_have_the_group(tutti_group *world)
{
	static const int ranks[] = {0, 1};
	char reason[2 * TUTTI_REASON_MAX + 1] = "";
	tutti_group *pair;

	for (size_t i = 0; i + 1 < sizeof(reason); i++)
		reason[i] = "\xc3\xa9"[i % 2];
	if (this_rank() == 1)
		CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_AWAIT(tutti_group_join(world, ranks, 2, &pair, NULL));
	if (this_rank() == 0) {
		CHECK_OK(tutti_group_revoke(pair, reason));
		CHECK_AWAIT(tutti_barrier(world, NULL));
	}
	CHECK_FAILS(tutti_barrier(pair, NULL), TUTTI_ABORTED, "has revoked the group: ");
	CHECK_EQ(strlen(strstr(tutti_last_error(), "\xc3")), TUTTI_REASON_MAX / 2 * 2);
}

Test(recovery, a_revoke_reaches_a_group_that_is_made_later_and_cuts_a_long_reason)
{
	RUN(2, revoke_before_others_have_the_group, .modes = BOTH_TRANSPORTS);
}

static void evict_a_stopped_rank(tutti_group *world)
{
	tutti_group *next;

	check_group_works(world);
	meet_driving(world);
	if (this_rank() == 1) {
		stop_rank(1);
		CHECK_AWAIT(tutti_group_changed(world));
		check_blames(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "): its disk is full", 1);
		CHECK_FAILS(tutti_group_recover(world, &next, NULL), TUTTI_PEER_LOST,
			    "this rank is out of the job: it was evicted by rank 3 (");
		CHECK_EQ(member_of(world, 1).state, TUTTI_MEMBER_EVICTED);
		gate_open(0);
		return;
	}
	wait_until_stopped(1);
	if (this_rank() == 3)
		CHECK_OK(tutti_group_evict(world, 1, "its disk is full"));
	check_blames(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "): its disk is full", 1);
	CHECK_EQ(member_of(world, 1).state, TUTTI_MEMBER_EVICTED);
	CHECK_CONTAINS(member_of(world, 1).reason, "it was evicted by rank 3 (");
	CHECK_AWAIT(tutti_group_shrink(world, &next, NULL));
	CHECK_EQ(tutti_size(next), 3);
	check_group_works(next);
	if (this_rank() == 0)
		continue_rank(1);
	gate_wait_driving(world, 0, 1);
	check_group_works(next);
}

Test(recovery, an_evicted_rank_wakes_up_to_be_told_why)
{
	RUN(4, evict_a_stopped_rank, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* Rank 1 reads nothing until the evicted rank has closed its links, and then reads those first. */
static void evict_a_running_rank(tutti_group *world)
{
	CHECK_AWAIT(tutti_alltoall(world, (char[3]){0}, (char[3]){0}, 1, TUTTI_U8, NULL));
	meet_driving(world);
	if (this_rank() == 2)
		CHECK_OK(tutti_group_evict(world, 0, "too slow"));
	if (this_rank() == 0) {
		CHECK_AWAIT(tutti_group_changed(world));
		CHECK_AWAIT(tutti_timer(world, 1));
		gate_open(0);
	}
	gate_wait(0, 1);
	check_blames(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL), TUTTI_PEER_LOST, "too slow",
		     0);
	meet();
}

Test(recovery, the_eviction_of_a_running_rank_does_not_pass_for_its_death)
{
	RUN(3, evict_a_running_rank, .modes = BOTH_TRANSPORTS | MODE_CALLER);
}

/* The others have made their part of the barrier, so the evicting rank's would complete it. */
static void evict_before_the_last_call(tutti_group *world)
{
	check_group_works(world);
	if (this_rank() == 0) {
		gate_wait_driving(world, 0, 2);
		CHECK_AWAIT(tutti_timer(world, 1));
		CHECK_OK(tutti_group_evict(world, 2, "too slow"));
	}

	tutti_future *barrier = tutti_barrier(world, NULL);
	if (this_rank() == 0)
		CHECK_STATUS(tutti_test(barrier), TUTTI_PEER_LOST);
	gate_open(0);
	CHECK_FAILS(barrier, TUTTI_PEER_LOST, "too slow");
	meet_driving(world);
}

Test(recovery, no_collective_that_follows_an_eviction_succeeds)
{
	RUN(3, evict_before_the_last_call, .modes = BOTH_TRANSPORTS);
}

static void resign(tutti_group *world)
{
	check_group_works(world);
	meet_driving(world);
	if (this_rank() == 0)
		CHECK_OK(tutti_group_evict(world, 0, NULL));
	check_blames(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "it was evicted by rank 0 (", 0);
	meet_driving(world);
	if (this_rank())
		recover(world, 2, 0);
}

Test(recovery, a_rank_may_evict_itself)
{
	RUN(3, resign, .modes = BOTH_TRANSPORTS);
}

/* The survivors are in different calls when rank 1 dies, and only rank 0 needs it. */
static void recover_from_different_calls(tutti_group *world)
{
	int32_t pids[5] = {0}, pid = getpid();
	char host[256] = "";
	bool flag = true;

	CHECK_AWAIT(tutti_allgather(world, &pid, pids, 1, TUTTI_I32, NULL));
	CHECK_EQ(gethostname(host, TUTTI_HOST_MAX + 1), 0);
	for (int rank = 0; rank < 5; rank++) {
		tutti_member_info member = member_of(world, rank);

		CHECK(member.pid == pids[rank] && member.state == TUTTI_MEMBER_ALIVE &&
		      !member.reason[0]);
		CHECK_CONTAINS(member.host, host);
	}
	meet_driving(world);
	if (this_rank() == 1)
		kill_rank(1);
	if (this_rank() == 0) { /* the loss and another rank's revoke race, and both name rank 1 */
		tutti_future *recv = tutti_recv(world, NULL, 0, TUTTI_U8, 1, 0, NULL);
		bool is_revoked = tutti_wait(recv, TUTTI_FOREVER) == TUTTI_ABORTED;

		check_blames(recv, is_revoked ? TUTTI_ABORTED : TUTTI_PEER_LOST, "was killed", 1);
	}
	if (this_rank() == 2)
		CHECK_FAILS(tutti_recv(world, NULL, 0, TUTTI_U8, 3, 0, NULL), TUTTI_ABORTED,
			    "to recover it");
	if (this_rank() == 3)
		check_blames(tutti_agree(world, &flag, NULL), TUTTI_ABORTED,
			     "is recovering the group", 0);
	if (this_rank() == 4)
		CHECK_AWAIT(tutti_group_changed(world));

	tutti_group *next = recover(world, 4, 0);
	CHECK_EQ(tutti_rank(next), this_rank() - (this_rank() > 1));
	CHECK_CONTAINS(tutti_group_name(next), "world");
	CHECK(!tutti_joined_late(next));
	CHECK_EQ(member_of(world, 1).state, TUTTI_MEMBER_LOST);
	CHECK_CONTAINS(member_of(world, 1).reason, "was killed");
}

Test(recovery, one_call_recovers_ranks_that_are_in_different_calls)
{
	RUN(5, recover_from_different_calls, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* Rank 0 is the root of the agreement, and rank 4 is stuck in its own code. */
static void evict_those_who_do_not_call(tutti_group *world)
{
	meet_driving(world);
	if (this_rank() == 0)
		stop_rank(0);
	if (this_rank() == 0 || this_rank() == 4) {
		gate_wait(0, 3);
		CHECK_AWAIT(tutti_group_changed(world));
		while (member_of(world, this_rank()).state == TUTTI_MEMBER_ALIVE)
			CHECK_AWAIT(tutti_timer(world, 1));
		CHECK_CONTAINS(member_of(world, this_rank()).reason,
			       "it did not take part in a recovery within 1500 ms");
		return;
	}
	wait_until_stopped(0);
	recover(world, 3, 1500);
	gate_open(0);
	if (this_rank() == 1)
		continue_rank(0);
}

Test(recovery, its_timeout_evicts_the_ranks_that_have_not_called_it)
{
	RUN(5, evict_those_who_do_not_call, .modes = BOTH_TRANSPORTS);
}

static void recover_alone(tutti_group *world)
{
	tutti_group *next;

	if (this_rank() == 2)
		CHECK_FAILS(tutti_group_recover(world, &next, TUTTI_OPTIONS(.timeout_ms = 100)),
			    TUTTI_TIMEOUT, "rank 0 (");
	meet_driving(world);
	CHECK_EQ(member_of(world, 0).state, TUTTI_MEMBER_ALIVE);
	recover(world, 3, 0);
}

Test(recovery, a_minority_evicts_nobody_and_may_call_again)
{
	RUN(3, recover_alone);
}

static void grow_by_nobody(tutti_group *world)
{
	tutti_future *changed = tutti_group_changed(world);
	tutti_group *same, *none;

	CHECK_AWAIT(tutti_group_grow(world, &same, TUTTI_OPTIONS(.name = "same")));
	CHECK_AWAIT(changed);
	CHECK_EQ(tutti_rank(same), this_rank());
	CHECK_CONTAINS(tutti_group_name(same), "same");
	check_group_works(same);
	check_group_works(world);
	changed = tutti_group_changed(same);
	CHECK_STATUS(tutti_wait(changed, 0), TUTTI_PENDING);
	meet_driving(world);
	if (this_rank() == 2) {
		tutti_release(changed); /* finalize aborts it */
		return;
	}
	CHECK_AWAIT(changed);
	check_blames(tutti_group_grow(same, &none, NULL), TUTTI_PEER_LOST,
		     "call tutti_group_recover", 2);
	CHECK(!none);
	CHECK_EQ(member_of(same, 2).state, TUTTI_MEMBER_FINALIZED);
	gate_open(0);
	gate_wait_driving(world, 0, 2); /* or this recovery could abort the other rank's grow */
	recover(same, 2, 0);
}

Test(recovery, a_grow_needs_every_member)
{
	RUN(3, grow_by_nobody, .modes = BOTH_TRANSPORTS);
}

static void blame_in_the_numbering_of_the_group(tutti_group *world)
{
	tutti_group *reversed;
	int32_t data[2] = {0}, culprits[3];

	CHECK_AWAIT(tutti_group_split(world, 0, -this_rank(), &reversed, NULL));
	if (this_rank() == 2) {
		tutti_future *late = tutti_recv(reversed, NULL, 0, TUTTI_U8, 2, 0,
						TUTTI_OPTIONS(.timeout_ms = 1));

		check_blames(tutti_all(world, &late, 1), TUTTI_TIMEOUT, "rank 2 (world rank 0", 2);
		tutti_release(late);
	}

	tutti_future *future = tutti_barrier(reversed, NULL);
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_culprits(future, culprits, 3), 0);
	tutti_release(future);
	future =
		tutti_allreduce(reversed, data, data, 1 + !this_rank(), TUTTI_I32, TUTTI_SUM, NULL);
	CHECK_STATUS(tutti_wait(future, TUTTI_FOREVER), TUTTI_MISMATCH);
	CHECK_EQ(tutti_future_culprits(future, culprits, 3), 2);
	CHECK(culprits[0] == 2 && culprits[1] < 2);
	tutti_release(future);
}

Test(recovery, culprits_are_ranks_of_the_operations_group)
{
	RUN(3, blame_in_the_numbering_of_the_group);
}

static void pass_bad_arguments(tutti_group *world)
{
	tutti_member_info member = {.size = sizeof(member)};
	tutti_group *next;

	CHECK_STATUS(tutti_group_evict(world, 2, ""), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "rank is 2, and the group has ranks 0 to 1");
	CHECK_STATUS(tutti_group_member(world, -1, &member), TUTTI_INVALID);
	CHECK_FAILS(tutti_group_recover(world, this_rank() ? &next : NULL, NULL),
		    this_rank() ? TUTTI_ABORTED : TUTTI_INVALID, "");
	recover(world, 2, 0);
}

Test(recovery, bad_arguments_are_refused)
{
	RUN(2, pass_bad_arguments);
}
