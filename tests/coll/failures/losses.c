/* A rank that dies is named on every survivor, and groups without it carry on. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"

#include <unistd.h>

TestSuite(losses, .timeout = 300);

static int victim;
static bool leaves_a_child;

static void check_named(tutti_future *future, tutti_group *group, tutti_group *world)
{
	CHECK_FAILS(future, TUTTI_PEER_LOST, title_of(group, victim, world));
	CHECK_CONTAINS(tutti_last_error(), "is lost");
}

/* The child lives, with all that it has inherited, until every survivor has named its parent. */
static void fork_a_child(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child == 0) {
		alarm(60);
		gate_wait(1, job_size() - 1);
		_exit(0);
	}
}

/* Of twelve ranks, only six have a link to the victim before the barrier. */
static void lose_one(tutti_group *world)
{
	tutti_group *half;

	sign_in();
	CHECK_AWAIT(tutti_group_split(world, this_rank() % 2, -this_rank(), &half, NULL));
	meet_driving(world);
	if (this_rank() == victim) {
		if (leaves_a_child)
			fork_a_child();
		gate_wait_driving(world, 0, job_size() - 1);
		kill_rank(victim);
	}

	bool spared = this_rank() % 2 != victim % 2;
	tutti_future *whole = tutti_barrier(world, NULL);
	tutti_future *part = spared && tutti_rank(half) == 0 ? NULL : tutti_barrier(half, NULL);
	gate_open(0);
	check_named(whole, world, world);
	if (spared) {
		CHECK_AWAIT(part ? part : tutti_barrier(half, NULL));
		check_group_works(half);
	} else {
		check_named(part, half, world);
	}
	gate_open(1);
	gate_wait_driving(world, 1, job_size() - 1);
}

Test(losses, every_survivor_names_it_and_groups_without_it_carry_on)
{
	RUN(12, lose_one, .modes = EVERY_MODE);
	victim = 7;
	RUN(12, lose_one, .modes = full_run() ? EVERY_MODE : BOTH_TRANSPORTS);
}

Test(losses, a_child_that_it_has_forked_does_not_hide_its_death)
{
	leaves_a_child = true;
	RUN(4, lose_one, .modes = EVERY_MODE, .seconds = 20);
}

/* Of nine ranks, 0 has no link to the victim, 3, and its neighbours in the overlay are stopped. It
 * waits for rank 6, which exits on its first error, as most programs do. */
static void exit_on_error(tutti_group *world)
{
	static const int neighbours[] = {1, 2, 4, 5, 7, 8};
	tutti_group *three = NULL;

	/* Unlike a collective, a join opens no link. */
	if (this_rank() % 3 == 0)
		CHECK_AWAIT(tutti_group_join(world, (const int[]){6, 0, 3}, 3, &three,
					     TUTTI_OPTIONS(.name = "three")));
	sign_in();
	/* Outside the overlay, only a link that has carried something tells a death from a goodbye.
	 */
	if (this_rank() == 0 || this_rank() == victim)
		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 6, 0, NULL));
	for (int i = 0; this_rank() == 6 && i < 2; i++)
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL));
	meet_driving(world);
	if (this_rank() == 6) {
		expect_death();
		check_named(tutti_recv(world, NULL, 0, TUTTI_U8, victim, 0, NULL), world, world);
		_exit(1);
	}
	if (this_rank() == 0) {
		tutti_future *future = tutti_broadcast(three, NULL, 0, TUTTI_U8, 0, NULL);
		tutti_link_counters link = {.size = sizeof(link)};

		CHECK_OK(tutti_link_counters_read(world, victim, &link));
		CHECK(!*link.transport);
		for (size_t i = 0; i < LENGTH(neighbours); i++)
			stop_rank(neighbours[i]);
		kill_rank(victim);
		check_named(future, three, world);
		for (size_t i = 0; i < LENGTH(neighbours); i++)
			continue_rank(neighbours[i]);
		gate_open(0);
	}
	gate_wait_driving(world, 0, 1);
}

Test(losses, the_first_death_is_named_although_the_survivors_exit_in_turn)
{
	victim = 3;
	RUN(9, exit_on_error, .modes = EVERY_MODE);
}

/* The last rank only sends, so its calls are done before the others have made theirs. */
static void send_and_exit(tutti_group *world)
{
	int last = job_size() - 1, own = this_rank() + 1, value = own, all[3] = {0};
	bool late = this_rank() == 0;

	sign_in();
	meet_driving(world);
	if (late)
		check_named(tutti_recv(world, NULL, 0, TUTTI_U8, last, 0, NULL), world, world);
	CHECK_AWAIT(tutti_broadcast(world, &value, 1, TUTTI_I32, last,
				    TUTTI_OPTIONS(.algorithm = "direct")));
	CHECK_AWAIT(tutti_gather(world, &own, all, 1, TUTTI_I32, 0, NULL));
	CHECK_EQ(value, job_size());
	if (this_rank() == last) {
		gate_wait_driving(world, 0, job_size() - 2);
		expect_death();
		_exit(0);
	}
	gate_open(0);
	for (int rank = 0; late && rank <= last; rank++)
		CHECK_EQ(all[rank], rank + 1);
	if (late)
		check_named(tutti_broadcast(world, &value, 1, TUTTI_I32, last, NULL), world, world);
	gate_open(1);
	gate_wait_driving(world, 1, job_size() - 1);
}

Test(losses, what_a_rank_sent_before_it_exited_reaches_a_later_call)
{
	for (victim = 1; victim <= 2; victim++)
		RUN(victim + 1, send_and_exit, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}
