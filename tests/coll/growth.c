/* Time and memory grow only as the job does. The counts are such that a search through all earlier
 * groups or messages would not end within the time limit. */
#include "net/p2p/tuning.h"
#include "tests/harness.h"
#include "tests/process.h"

#include <stdlib.h>

TestSuite(growth, .timeout = 300);

enum way {
	SPLIT,
	CREATE,
	JOIN,
	SHRINK,
	JOIN_IN_SPLIT,
	WAYS
};

static tutti_group *make(tutti_group *parent, enum way way)
{
	static const int both[] = {0, 1};
	tutti_group *group, *middle;

	if (way == JOIN_IN_SPLIT) {
		group = make(middle = make(parent, SPLIT), JOIN);
		tutti_group_release(middle);
		return group;
	}
	CHECK_AWAIT(way == SPLIT    ? tutti_group_split(parent, 0, 0, &group, NULL)
		    : way == CREATE ? tutti_group_create(parent, both, 2, &group, NULL)
		    : way == JOIN   ? tutti_group_join(parent, both, 2, &group, NULL)
				    : tutti_group_shrink(parent, &group, NULL));
	return group;
}

/* Joins share one parent. Any other group is made from the last, and outlives it. */
static void churn(tutti_group *world, enum way way, int steps)
{
	tutti_group *parent = world;

	for (int step = 0; step < steps; step++) {
		tutti_group *group = make(way == JOIN ? world : parent, way);

		CHECK_AWAIT(tutti_barrier(group, NULL));
		tutti_group_release(parent);
		parent = group;
	}
	tutti_group_release(parent);
}

static void make_and_release(tutti_group *world)
{
	for (enum way way = 0; way < WAYS; way++) {
		churn(world, way, 2 * TOMBSTONES);

		size_t before = process_heap_bytes();
		churn(world, way, (way == JOIN ? 400000 : 20000) / THINNING);
		CHECK_THAT(process_heap_bytes() < before + 64 * KIB,
			   "way %d: from %zu to %zu bytes", way, before, process_heap_bytes());
	}
}

Test(growth, groups_that_are_released_leave_memory_level)
{
	RUN(2, make_and_release, .seconds = 240);
}

enum {
	MESSAGES = 150000 / THINNING
};

static bool receives_first;

/* The receiver takes the senders in the opposite order to that in which they have sent. */
static void share_a_tag(tutti_group *world)
{
	int32_t *values = calloc(2 * (size_t)MESSAGES, sizeof(*values));

	for (int turn = 0; turn < 3; turn++) {
		bool mine = this_rank() == (receives_first ? turn : (turn + 1) % 3);

		for (int i = 0; mine && this_rank() && i < MESSAGES; i++) {
			values[i] = i;
			tutti_release(tutti_send(world, values + i, 1, TUTTI_I32, 0, 0, NULL));
		}
		for (int i = 0; mine && !this_rank() && i < 2 * MESSAGES; i++)
			tutti_release(tutti_recv(world, values + i, 1, TUTTI_I32, 2 - i / MESSAGES,
						 0, NULL));
		CHECK_AWAIT(tutti_barrier(world, NULL));
	}
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));
	for (int i = 0; !this_rank() && i < 2 * MESSAGES; i++)
		CHECK_EQ(values[i], i % MESSAGES);
	free(values);
}

Test(growth, senders_that_share_a_tag_do_not_slow_each_other)
{
	RUN(3, share_a_tag);
	receives_first = true;
	RUN(3, share_a_tag);
}

/* Finalize has to find each send behind all the receives. */
static void finalize_with_much_pending(tutti_group *world)
{
	static int32_t value;

	for (int i = 0; this_rank() == 0 && i < 2 * MESSAGES; i++)
		tutti_release(i < MESSAGES ? tutti_recv(world, NULL, 0, TUTTI_I32, 1, 1, NULL)
					   : tutti_send(world, &value, 1, TUTTI_I32, 1, 0, NULL));
	meet();
	for (int i = 0; this_rank() == 1 && i < MESSAGES; i++)
		CHECK_AWAIT(tutti_recv(world, &value, 1, TUTTI_I32, 0, 0, NULL));
}

Test(growth, finalize_drains_sends_that_are_behind_many_receives)
{
	RUN(2, finalize_with_much_pending, .modes = MODE_CALLER);
}
