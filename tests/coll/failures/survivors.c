/* Agree and shrink give all survivors one answer, whatever happens while they run. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"

TestSuite(survivors, .timeout = 600);

static uint64_t members_of(const tutti_group *group, const tutti_group *world)
{
	uint64_t members = 0;

	for (int rank = 0; rank < tutti_size(group); rank++) {
		uint64_t bit = UINT64_C(1) << tutti_group_translate(group, rank, world);

		CHECK_THAT(bit > members, "the old order is not kept");
		members |= bit;
	}
	return members;
}

/* Ranks that die later count too. */
static void check_unanimous(int question, uint64_t answer)
{
	_Atomic uint64_t *first = (_Atomic uint64_t *)job_scratch() + question;
	uint64_t known = 0;

	if (!atomic_compare_exchange_strong(first, &known, answer + 1))
		CHECK_EQ(answer, known - 1);
}

static void agree_many_times(tutti_group *world)
{
	bool flags[20];
	tutti_future *futures[LENGTH(flags)];
	tutti_group *same = NULL;

	for (size_t i = 0; i < LENGTH(flags); i++) {
		flags[i] = (size_t)this_rank() * 2 != i;
		futures[i] = i == 7 ? tutti_group_shrink(world, &same, NULL)
				    : tutti_agree(world, &flags[i], NULL);
	}
	check_group_works(world);
	for (size_t i = LENGTH(flags); i-- > 0;) {
		CHECK_AWAIT(futures[i]);
		CHECK_EQ(flags[i], i % 2 || i >= 2 * (size_t)job_size());
	}
	CHECK_EQ(tutti_size(same), job_size());
	check_group_works(same);
}

Test(survivors, several_may_be_in_flight_beside_collectives)
{
	RUN(1, agree_many_times);
	RUN(6, agree_many_times, .modes = EVERY_MODE);
}

static void recover_from_a_mismatch(tutti_group *world)
{
	uint32_t data[2] = {0};
	bool flag = true;
	tutti_group *fresh;

	CHECK_FAILS(
		tutti_allreduce(world, data, data, 1 + !this_rank(), TUTTI_U32, TUTTI_SUM, NULL),
		TUTTI_MISMATCH, "");
	CHECK_FAILS(this_rank() ? tutti_agree(world, &flag, NULL)
				: tutti_group_shrink(world, &fresh, NULL),
		    TUTTI_MISMATCH, "rank 1 called agree, and rank 0 called group_shrink");
	CHECK_FAILS(tutti_agree(world, this_rank() == 2 ? NULL : &flag, NULL),
		    this_rank() == 2 ? TUTTI_INVALID : TUTTI_ABORTED, "");
	CHECK_AWAIT(tutti_agree(world, &flag, NULL));
	CHECK(flag);
	CHECK_AWAIT(tutti_group_shrink(world, &fresh, NULL));
	CHECK_EQ(tutti_size(fresh), job_size());
	check_group_works(fresh);
}

Test(survivors, they_work_after_a_mismatch_and_find_their_own)
{
	RUN(4, recover_from_a_mismatch, .modes = EVERY_MODE);
}

static void abort_a_vote(tutti_group *world)
{
	bool flag = this_rank() != 1;

	gate_wait_driving(world, 0, this_rank() != 1);

	tutti_future *future = tutti_agree(world, &flag, NULL);
	if (this_rank() == 1) {
		tutti_abort(future);
		CHECK_FAILS(future, TUTTI_ABORTED, "");
		gate_open(0);
	} else {
		CHECK_AWAIT(future);
		CHECK(!flag);
	}
	flag = true;
	CHECK_AWAIT(tutti_agree(world, &flag, NULL));
	CHECK(flag);
}

Test(survivors, the_vote_of_an_aborted_call_still_counts)
{
	RUN(4, abort_a_vote, .modes = EVERY_MODE);
}

enum {
	RANKS = 9,
	QUESTIONS = 6
};

static uint64_t seed;

/* Low ranks, which lead an agreement, die more often. */
static uint64_t choose_the_doomed(void)
{
	uint64_t state = mix(seed, job_mode()), doomed = 0;

	for (size_t left = 1 + draw(&state, RANKS - 2); left > 0; left--)
		doomed |= UINT64_C(1) << draw(&state, 1 + draw(&state, RANKS));
	return doomed;
}

/* A doomed rank dies after some turns of its loop, or else once it has its answers. */
static void die_meanwhile(tutti_group *world)
{
	uint64_t doomed = choose_the_doomed(), state = mix(seed, (uint64_t)this_rank());
	size_t turns = doomed >> this_rank() & 1 ? draw(&state, 1 << draw(&state, 9)) : SIZE_MAX;
	bool flags[QUESTIONS];
	tutti_group *groups[QUESTIONS], *rest;
	tutti_future *futures[QUESTIONS];

	meet_driving(world);
	for (int i = 0; i < QUESTIONS; i++) {
		flags[i] = this_rank() != i;
		futures[i] = i % 2 ? tutti_group_shrink(world, &groups[i], NULL)
				   : tutti_agree(world, &flags[i], NULL);
	}
	for (int i = 0; i < QUESTIONS; i++) {
		while (turns != SIZE_MAX && tutti_test(futures[i]) == TUTTI_PENDING)
			if (turns-- == 0)
				kill_rank(this_rank());
		CHECK_AWAIT(futures[i]);
		check_unanimous(i, i % 2 ? members_of(groups[i], world) : flags[i]);
		CHECK(i % 2 || doomed >> i & 1 || !flags[i]);
	}
	if (turns != SIZE_MAX)
		kill_rank(this_rank());
	CHECK_AWAIT(tutti_group_shrink(groups[QUESTIONS - 1], &rest, NULL));
	CHECK_EQ(members_of(rest, world), ((1 << RANKS) - 1) & ~doomed);
	check_group_works(rest);
}

Test(survivors, all_get_one_answer_while_more_ranks_die)
{
	for (seed = 0; seed < (full_run() ? 40 : 2); seed++)
		RUN(RANKS, die_meanwhile, .modes = EVERY_MODE);
}

/* Rank 1 gives up before the others have called, and so is no member of a group that it lacks. */
static void give_up_a_shrink(tutti_group *world)
{
	tutti_group *group = world;

	sign_in();
	if (this_rank() == 1) {
		CHECK_FAILS(tutti_group_shrink(world, &group, TUTTI_OPTIONS(.timeout_ms = 20)),
			    TUTTI_TIMEOUT, "");
		meet_driving(world);
	} else {
		meet_driving(world);
		CHECK_FAILS(tutti_group_shrink(world, &group, NULL), TUTTI_ABORTED,
			    title_of(world, 1, world));
	}
	CHECK(!group);
	CHECK_AWAIT(tutti_group_shrink(world, &group, NULL));
	CHECK_EQ(tutti_size(group), job_size());
	check_group_works(group);
}

Test(survivors, a_shrink_that_times_out_on_one_rank_fails_on_all)
{
	RUN(4, give_up_a_shrink, .modes = EVERY_MODE);
}

/* An abort may come at any step, also when the others have their group already. */
static void repeat_aborted_shrinks(tutti_group *world)
{
	uint64_t state = mix(job_mode(), (uint64_t)this_rank());

	for (int round = 0; round < 200; round++) {
		tutti_group *group = NULL;

		for (int attempt = 0; !group; attempt++) {
			tutti_future *future = tutti_group_shrink(world, &group, NULL);

			if (attempt == 0 && this_rank() == round % job_size()) {
				for (size_t turns = draw(&state, 1 << draw(&state, 8)); turns > 0;
				     turns--)
					tutti_test(future);
				tutti_abort(future);
			}

			tutti_status status = tutti_await(future);
			CHECK(status == (group ? TUTTI_OK : TUTTI_ABORTED));
		}
		check_group_works(group);
		tutti_group_release(group);
	}
}

Test(survivors, ranks_that_repeat_a_failed_shrink_all_get_the_same_group)
{
	RUN(3, repeat_aborted_shrinks, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* Rank 1 has sent its part of the split when it aborts, so rank 0 may get the group. */
static void abort_a_split(tutti_group *world)
{
	tutti_group *group;

	check_group_works(world);
	meet();
	gate_wait(0, this_rank() == 0);

	tutti_future *future = tutti_group_split(world, 0, 0, &group, NULL);
	if (this_rank() == 1) {
		gate_open(0);
		gate_wait(1, 1);
		tutti_abort(future);
		CHECK_FAILS(future, TUTTI_ABORTED, "");
	} else {
		CHECK_AWAIT(future);
		gate_open(1);
		CHECK_FAILS(tutti_barrier(group, NULL), TUTTI_ABORTED, "aborted by rank 1");
	}
	meet_driving(world);
}

Test(survivors, nobody_waits_for_a_rank_whose_split_has_failed)
{
	RUN(2, abort_a_split, .modes = BOTH_TRANSPORTS | MODE_CALLER);
}
