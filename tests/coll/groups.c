/* Making, naming, translating and releasing groups. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/process.h"

#include <string.h>

TestSuite(groups, .timeout = 300);

/* The group has these world ranks in this order, by its own account and on the wire. */
static void check_members(tutti_group *world, tutti_group *group, const int *ranks, int n)
{
	int own = tutti_rank(world), heard[JOB_RANKS];

	CHECK_EQ(tutti_size(group), n);
	CHECK_EQ(ranks[tutti_rank(group)], own);
	CHECK_AWAIT(tutti_allgather(group, &own, heard, 1, TUTTI_I32, NULL));
	for (int i = 0; i < n; i++) {
		CHECK_EQ(heard[i], ranks[i]);
		CHECK_EQ(tutti_group_translate(group, i, world), ranks[i]);
		CHECK_EQ(tutti_group_translate(world, ranks[i], group), i);
	}
}

static tutti_group *create(tutti_group *parent, const int *ranks, size_t n, const char *name)
{
	tutti_group *group = parent;

	CHECK_AWAIT(tutti_group_create(parent, ranks, n, &group, TUTTI_OPTIONS(.name = name)));
	return group;
}

static tutti_group *join(tutti_group *parent, const int *ranks, size_t n, const char *name)
{
	tutti_group *group = NULL;

	CHECK_AWAIT(tutti_group_join(parent, ranks, n, &group, TUTTI_OPTIONS(.name = name)));
	return group;
}

static void creates(tutti_group *world)
{
	static const int ranks[] = {4, 0, 3};
	tutti_group *group = create(world, ranks, 3, NULL), *inner;

	if (this_rank() == 1 || this_rank() == 2) {
		CHECK(!group);
		return;
	}
	check_members(world, group, ranks, 3);
	CHECK_EQ(tutti_group_translate(world, 1, group), TUTTI_NO_RANK);
	CHECK_EQ(tutti_group_translate(group, 3, world), TUTTI_NO_RANK);
	CHECK_EQ(tutti_group_translate(group, -1, world), TUTTI_NO_RANK);
	CHECK_EQ(tutti_group_translate(NULL, 0, world), TUTTI_NO_RANK);
	CHECK(tutti_group_runtime(group) == tutti_group_runtime(world));

	inner = create(group, (int[]){2, 0}, 2, NULL);
	CHECK_EQ(inner != NULL, this_rank() != 0);
	if (inner) {
		CHECK_EQ(tutti_group_translate(inner, 0, group), 2);
		CHECK_EQ(tutti_group_translate(group, 1, inner), TUTTI_NO_RANK);
	}
	tutti_group_release(group);
	if (inner)
		check_members(world, inner, (int[]){3, 4}, 2);
	tutti_group_release(inner);
}

Test(groups, a_list_gives_the_rank_order_and_a_child_outlives_its_parent)
{
	RUN(5, creates, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
	RUN(5, creates, .modes = BOTH_TRANSPORTS, .threads = true);
}

static void splits(tutti_group *world)
{
	static const int colors[] = {7, INT32_MAX, 7, TUTTI_NO_COLOR, 7, INT32_MAX, 0, 7};
	static const int keys[] = {5, INT32_MAX, -1, 0, 5, INT32_MIN, 9, 0};
	int rank = this_rank();
	tutti_group *group = world;

	CHECK_AWAIT(tutti_group_split(world, colors[rank], keys[rank], &group, NULL));
	if (colors[rank] == TUTTI_NO_COLOR)
		CHECK(!group);
	else if (colors[rank] == 7)
		check_members(world, group, (int[]){2, 7, 0, 4}, 4);
	else if (colors[rank] == 0)
		check_members(world, group, (int[]){6}, 1);
	else
		check_members(world, group, (int[]){5, 1}, 2);
	tutti_group_release(group);
}

Test(groups, a_split_orders_by_key_and_then_by_rank)
{
	RUN(8, splits, .modes = BOTH_TRANSPORTS);
	RUN(8, splits, .threads = true);
}

static void lists_differ(tutti_group *world)
{
	const int ranks[] = {0, this_rank() == 2 ? 2 : 1};
	tutti_group *group = world;

	CHECK_FAILS(tutti_group_create(world, ranks, 2, &group, NULL), TUTTI_MISMATCH, "");
	CHECK(!group);
	meet_driving(world);
}

Test(groups, lists_that_differ_are_a_mismatch)
{
	RUN(3, lists_differ, .modes = BOTH_TRANSPORTS);
}

static void joins_alone(tutti_group *world)
{
	static const int ranks[] = {3, 1};
	tutti_group *group;

	meet();
	if (this_rank() == 0)
		kill_rank(0);
	wait_until_gone(0);
	if (this_rank() == 2)
		return;
	/* Rank 1 has its group before rank 3 asks for it. */
	if (this_rank() == 3)
		gate_wait_driving(world, 0, 1);
	group = join(world, ranks, 2, NULL);
	gate_open(0);
	check_members(world, group, ranks, 2);
	tutti_group_release(group);
}

Test(groups, members_join_without_the_others_and_without_rank_0)
{
	RUN(4, joins_alone, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* Six groups of the same two ranks, which the ranks make and use in different orders. */
static void twins(tutti_group *world)
{
	static const int both[] = {0, 1};
	tutti_group *groups[6] = {world};
	tutti_future *sums[LENGTH(groups)];
	int values[LENGTH(groups)];
	bool first = this_rank() == 0;

	groups[1] = create(world, both, 2, "a");
	if (first)
		groups[2] = join(world, both, 2, "b");
	else
		groups[3] = join(groups[1], both, 2, "a");
	groups[4] = join(world, both, 2, "a");
	groups[5] = join(world, both, 2, "a");
	if (first)
		groups[3] = join(groups[1], both, 2, "a");
	else
		groups[2] = join(world, both, 2, "b");

	for (size_t turn = 0; turn < LENGTH(groups); turn++) {
		size_t i = first ? turn : LENGTH(groups) - 1 - turn;

		values[i] = 1 << i;
		sums[i] = tutti_allreduce(groups[i], &values[i], &values[i], 1, TUTTI_I32,
					  TUTTI_SUM, NULL);
	}
	for (size_t i = 0; i < LENGTH(groups); i++) {
		CHECK_AWAIT(sums[i]);
		CHECK_EQ(values[i], 2 << i);
	}
}

Test(groups, joins_match_by_parent_list_name_and_call_order)
{
	RUN(2, twins, .modes = BOTH_TRANSPORTS);
}

static void tags_apart(tutti_group *world)
{
	tutti_group *reversed = create(world, (int[]){1, 0}, 2, NULL);
	int got;

	if (this_rank() == 0) {
		CHECK_AWAIT(tutti_send(world, &(int){10}, 1, TUTTI_I32, 1, 5, NULL));
		CHECK_AWAIT(tutti_send(reversed, &(int){20}, 1, TUTTI_I32, 0, 5, NULL));
		return;
	}

	tutti_future *recv = tutti_recv(reversed, &got, 1, TUTTI_I32, TUTTI_ANY_SOURCE, 5, NULL);
	CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));
	CHECK_EQ(got, 20);
	CHECK_EQ(tutti_future_source(recv), 1);
	tutti_release(recv);
	CHECK_AWAIT(tutti_recv(world, &got, 1, TUTTI_I32, 0, 5, NULL));
	CHECK_EQ(got, 10);
}

Test(groups, messages_keep_to_their_group_and_use_its_ranks)
{
	RUN(2, tags_apart, .modes = BOTH_TRANSPORTS);
}

static void released_early(tutti_group *world)
{
	static int32_t data[300000];
	tutti_group *group = create(world, (int[]){2, 1, 0}, 3, "brief");
	int rank = tutti_rank(group), got = 0;

	data[LENGTH(data) - 1] = rank + 1;
	if (rank == 0)
		gate_wait_driving(world, 0, 2);

	tutti_future *work[] = {
		tutti_allreduce(group, data, data, LENGTH(data), TUTTI_I32, TUTTI_SUM, NULL),
		tutti_recv(group, &got, 1, TUTTI_I32, (rank + 2) % 3, 0, NULL),
		tutti_send(group, &rank, 1, TUTTI_I32, (rank + 1) % 3, 0, NULL),
		tutti_barrier(group, NULL),
	};
	tutti_future *never = tutti_recv(group, NULL, 0, TUTTI_I32, rank, 1, NULL);
	tutti_group_release(group);
	gate_open(0);
	for (size_t i = 0; i < LENGTH(work); i++)
		CHECK_AWAIT(work[i]);
	CHECK_EQ(data[LENGTH(data) - 1], 6);
	CHECK_EQ(got, (rank + 2) % 3);
	tutti_abort(never);
	CHECK_FAILS(never, TUTTI_ABORTED, "brief");

	tutti_group_release(world);
	tutti_group_release(NULL);
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

Test(groups, pending_work_goes_on_after_release)
{
	RUN(3, released_early, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

/* Rank 0 has aborted and let go of the group before the others have posted. Each of them needs a
 * later step of rank 0's, so neither can finish on what it has sent. */
static void aborted_and_released(tutti_group *world)
{
	tutti_group *group = join(world, (int[]){0, 1, 2}, 3, NULL);

	if (this_rank() != 0)
		gate_wait_driving(world, 0, 1);

	int32_t data[3] = {0};
	tutti_future *sum = tutti_allreduce(group, data, data, LENGTH(data), TUTTI_I32, TUTTI_SUM,
					    TUTTI_OPTIONS(.algorithm = "ring"));
	if (this_rank() == 0)
		tutti_abort(sum);
	tutti_group_release(group);
	gate_open(0);
	CHECK_FAILS(sum, TUTTI_ABORTED, "");
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

Test(groups, an_abort_is_heard_after_its_rank_has_released_the_group)
{
	RUN(3, aborted_and_released, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

static void check_labelled(tutti_future *future, tutti_status status)
{
	CHECK_FAILS(future, status, "'stage 2'");
	CHECK_CONTAINS(tutti_last_error(), "the %s of a pipeline");
}

static void labels(tutti_group *world)
{
	char name[] = "stage 2", text[TUTTI_DESCRIPTION_MAX + 2] = "the %s of a pipeline";
	tutti_group *group = create(world, (int[]){0, 1}, 2, name);
	int32_t values[2] = {0};

	CHECK(strcmp(tutti_group_name(world), "world") == 0);
	CHECK(strcmp(tutti_group_description(group), "") == 0);
	CHECK_OK(tutti_group_set_description(group, text));
	memset(name, 'x', sizeof(name) - 1);
	memset(text, 'x', sizeof(text) - 1);
	CHECK_STATUS(tutti_group_set_description(group, text), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "description");
	CHECK(strcmp(tutti_group_name(group), "stage 2") == 0);
	CHECK(strcmp(tutti_group_description(group), "the %s of a pipeline") == 0);

	check_labelled(tutti_broadcast(group, values, 1, TUTTI_I32, 2, NULL), TUTTI_INVALID);
	check_labelled(tutti_send(group, values, 1, TUTTI_I32, 2, 0, NULL), TUTTI_INVALID);
	check_labelled(
		tutti_recv(group, values, 1, TUTTI_I32, 0, 0, TUTTI_OPTIONS(.timeout_ms = 1)),
		TUTTI_TIMEOUT);
	check_labelled(tutti_barrier(group, TUTTI_OPTIONS(.timeout_ms = this_rank() ? -2 : 0)),
		       this_rank() ? TUTTI_INVALID : TUTTI_ABORTED);
	check_labelled(
		tutti_allreduce(group, values, values, 1 + this_rank(), TUTTI_I32, TUTTI_SUM, NULL),
		TUTTI_MISMATCH);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	if (this_rank() == 0)
		check_labelled(tutti_recv(group, values, 1, TUTTI_I32, 1, 0, NULL),
			       TUTTI_PEER_LOST);
}

Test(groups, name_and_description_are_in_every_kind_of_error)
{
	RUN(2, labels, .modes = BOTH_TRANSPORTS);
}

static void timeouts(tutti_group *world)
{
	CHECK_EQ(tutti_group_timeout(world), 600000);
	CHECK_OK(tutti_group_set_timeout(world, 500000));

	tutti_group *group = create(world, (int[]){0, 1}, 2, NULL);
	CHECK_EQ(tutti_group_timeout(group), 500000);
	CHECK_STATUS(tutti_group_set_timeout(group, 0), TUTTI_INVALID);
	CHECK_STATUS(tutti_group_set_timeout(group, -2), TUTTI_INVALID);
	if (this_rank() == 0) {
		CHECK_OK(tutti_group_set_timeout(group, 20));
		CHECK_FAILS(tutti_barrier(group, NULL), TUTTI_TIMEOUT, "20 ms");
		CHECK_OK(tutti_group_set_timeout(group, TUTTI_FOREVER));
		CHECK_EQ(tutti_group_timeout(group), TUTTI_FOREVER);
	}
	CHECK_EQ(tutti_group_timeout(world), 500000);
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

Test(groups, the_default_timeout_is_inherited_and_then_its_own)
{
	RUN(2, timeouts, .modes = BOTH_TRANSPORTS);
}

static void no_new_links(tutti_group *world)
{
	static const int ranks[] = {5, 2, 0, 3, 1, 4};
	tutti_group *group;

	/* The parent's small collectives open their links on first use. */
	create(world, (int[]){0}, 1, NULL);
	CHECK_AWAIT(tutti_group_split(world, TUTTI_NO_COLOR, 0, &group, NULL));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet_driving(world);

	int before = process_descriptors("");
	for (int i = 0; i < 50; i++) {
		create(world, ranks + i % 4, 3, NULL);
		join(world, ranks, LENGTH(ranks), NULL);
		CHECK_AWAIT(tutti_group_split(world, this_rank() % (1 + i % 4), 0, &group, NULL));
	}
	CHECK(process_descriptors("") <= before);

	tutti_future *next = tutti_barrier(world, NULL);
	CHECK_EQ(tutti_future_sequence(next), 3 + 2 * 50 + 1);
	CHECK_AWAIT(next);
}

Test(groups, making_one_opens_no_descriptor_and_costs_one_collective)
{
	RUN(6, no_new_links, .modes = BOTH_TRANSPORTS);
}

static void made_together(tutti_group *world)
{
	tutti_group *groups[40];
	tutti_future *made[LENGTH(groups)];

	for (int i = 0; i < (int)LENGTH(groups); i++)
		made[i] =
			i % 2 ? tutti_group_split(world, 0, (this_rank() + 3 - i % 3) % 3,
						  &groups[i], NULL)
			      : tutti_group_create(world, (int[]){i % 3, (i + 1) % 3, (i + 2) % 3},
						   3, &groups[i], NULL);
	for (int i = LENGTH(groups); i-- > 0;) {
		CHECK_AWAIT(made[i]);
		check_members(world, groups[i], (int[]){i % 3, (i + 1) % 3, (i + 2) % 3}, 3);
		tutti_group_release(groups[i]);
	}
}

Test(groups, many_may_be_in_the_making_at_once)
{
	RUN(3, made_together, .modes = BOTH_TRANSPORTS);
}
