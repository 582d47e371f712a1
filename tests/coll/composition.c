/* Futures made of futures, options.after, and what a future tells about itself. */
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <string.h>
#include <time.h>

TestSuite(composition, .timeout = 300);

/* A test of futures alone, in a world of one. */
#define LOCAL(name) \
	static void name(tutti_group *world); \
	Test(composition, name) \
	{ \
		RUN(1, name, .modes = BOTH_PROGRESS); \
	} \
	static void name(tutti_group *world)

#define CHECK_PENDING(future) CHECK_STATUS(tutti_wait(future, 0), TUTTI_PENDING)

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static atomic_int calls;

static tutti_future *go_on_with(tutti_future *first, void *second)
{
	CHECK_OK(tutti_test(first));
	calls++;
	return tutti_retain(second);
}

LOCAL(a_promise_ends_once_with_a_copy_of_its_message)
{
	tutti_future *kept = tutti_promise(world), *broken = tutti_promise(world);
	tutti_future *timer = tutti_timer(world, TUTTI_FOREVER);
	char message[] = "100%s broken";

	CHECK_STATUS(tutti_complete(kept, TUTTI_PENDING, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_complete(kept, 99, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_complete(timer, TUTTI_OK, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_complete(NULL, TUTTI_OK, NULL), TUTTI_INVALID);
	CHECK_PENDING(kept);
	CHECK_OK(tutti_complete(kept, TUTTI_OK, "ignored"));
	CHECK_STATUS(tutti_complete(kept, TUTTI_SYSTEM, NULL), TUTTI_INVALID);
	CHECK_EQ(*tutti_future_error(kept), '\0');
	CHECK_AWAIT(kept);

	CHECK_OK(tutti_complete(broken, TUTTI_SYSTEM, message));
	message[0] = '\0';
	CHECK_FAILS(broken, TUTTI_SYSTEM, "100%s broken");
	tutti_release(timer);
}

LOCAL(timers_end_in_order_and_never_early)
{
	int64_t start = now_ns();
	tutti_future *never = tutti_timer(world, INT64_MAX), *soon = tutti_timer(world, 10);

	CHECK_AWAIT(tutti_timer(world, 30));
	CHECK(now_ns() - start >= 30000000);
	CHECK_OK(tutti_test(soon));
	tutti_release(soon);
	CHECK_AWAIT(tutti_timer(world, 0));
	CHECK_FAILS(tutti_timer(world, -2), TUTTI_INVALID, "ms");
	CHECK_PENDING(never);
	tutti_abort(never);
	CHECK_FAILS(never, TUTTI_ABORTED, "");
}

LOCAL(then_has_the_outcome_of_the_second_future)
{
	tutti_future *first = tutti_promise(world), *second = tutti_promise(world);
	tutti_future *both = tutti_then(first, go_on_with, second);

	CHECK_PENDING(both);
	CHECK_EQ(calls, 0);
	CHECK_OK(tutti_complete(first, TUTTI_OK, NULL));
	CHECK_AWAIT(tutti_then(first, go_on_with, NULL));
	CHECK_EQ(calls, 2);
	CHECK_PENDING(both);
	CHECK_OK(tutti_complete(second, TUTTI_TIMEOUT, "too slow"));
	CHECK_FAILS(both, TUTTI_TIMEOUT, "too slow");

	CHECK_FAILS(tutti_then(second, go_on_with, NULL), TUTTI_TIMEOUT, "too slow");
	CHECK_EQ(calls, 2);
	CHECK_FAILS(tutti_then(first, NULL, NULL), TUTTI_INVALID, "next");
	CHECK_FAILS(tutti_then(NULL, go_on_with, NULL), TUTTI_INVALID, "NULL");
	tutti_release(first);
	tutti_release(second);
}

LOCAL(aborting_then_aborts_the_future_that_it_waits_for)
{
	tutti_future *first = tutti_promise(world), *second = tutti_promise(world);
	tutti_future *both = tutti_then(first, go_on_with, second);

	tutti_abort(both);
	CHECK_FAILS(both, TUTTI_ABORTED, "");
	CHECK_FAILS(first, TUTTI_ABORTED, "");
	CHECK_PENDING(second);
	CHECK_EQ(calls, 0);

	first = tutti_timer(world, 0);
	both = tutti_then(first, go_on_with, second);
	CHECK_AWAIT(tutti_then(first, go_on_with, NULL));
	tutti_abort(both);
	CHECK_FAILS(both, TUTTI_ABORTED, "");
	CHECK_FAILS(second, TUTTI_ABORTED, "");
	CHECK_AWAIT(first);
}

LOCAL(all_waits_for_every_input_and_fails_as_the_lowest_did)
{
	tutti_future *inputs[] = {tutti_promise(world), tutti_promise(world), tutti_promise(world)};
	tutti_future *array[] = {inputs[0], inputs[1], inputs[2], inputs[0]};
	tutti_future *all = tutti_all(world, array, LENGTH(array));

	memset(array, 0, sizeof(array));
	CHECK_OK(tutti_complete(inputs[2], TUTTI_SYSTEM, "third"));
	CHECK_OK(tutti_complete(inputs[1], TUTTI_TIMEOUT, "second"));
	CHECK_PENDING(all);
	CHECK_OK(tutti_complete(inputs[0], TUTTI_OK, NULL));
	CHECK_FAILS(all, TUTTI_TIMEOUT, "second");
	CHECK_FAILS(tutti_all(world, inputs, 3), TUTTI_TIMEOUT, "second");
	CHECK_AWAIT(tutti_all(world, inputs, 1));
	CHECK_AWAIT(tutti_all(world, NULL, 0));
	CHECK_FAILS(tutti_all(world, NULL, 1), TUTTI_INVALID, "futures");
	CHECK_FAILS(tutti_all(world, array, 1), TUTTI_INVALID, "futures[0]");
	for (size_t i = 0; i < LENGTH(inputs); i++)
		tutti_release(inputs[i]);
}

LOCAL(any_has_the_first_outcome_and_leaves_the_rest_alone)
{
	tutti_future *inputs[] = {tutti_promise(world), tutti_promise(world), tutti_promise(world)};
	tutti_future *any = tutti_any(world, inputs, 3);

	CHECK_PENDING(any);
	CHECK_EQ(tutti_future_source(any), -1);
	CHECK_OK(tutti_complete(inputs[2], TUTTI_SYSTEM, "third"));
	CHECK_OK(tutti_complete(inputs[1], TUTTI_OK, NULL));
	CHECK_STATUS(tutti_wait(any, TUTTI_FOREVER), TUTTI_SYSTEM);
	CHECK_EQ(tutti_future_source(any), 2);
	tutti_abort(any);
	CHECK_FAILS(any, TUTTI_SYSTEM, "third");
	CHECK_PENDING(inputs[0]);
	CHECK_AWAIT(tutti_any(world, inputs, 2));
	CHECK_FAILS(tutti_any(world, inputs, 0), TUTTI_INVALID, "n is 0");
	for (size_t i = 0; i < LENGTH(inputs); i++)
		tutti_release(inputs[i]);
}

LOCAL(an_abort_passes_down_a_tree_to_its_operations)
{
	int value;
	tutti_future *leaves[] = {tutti_recv(world, &value, 1, TUTTI_I32, 0, 0, NULL),
				  tutti_timer(world, TUTTI_FOREVER), tutti_promise(world)};
	tutti_future *branches[] = {tutti_any(world, leaves, 2), tutti_all(world, leaves + 2, 1)};
	tutti_future *root = tutti_all(world, branches, 2);

	CHECK_OK(tutti_complete(leaves[2], TUTTI_OK, NULL));
	tutti_abort(root);
	CHECK_FAILS(root, TUTTI_ABORTED, "");
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	CHECK_FAILS(branches[0], TUTTI_ABORTED, "");
	CHECK_AWAIT(branches[1]);
	CHECK_FAILS(leaves[0], TUTTI_ABORTED, "");
	CHECK_FAILS(leaves[1], TUTTI_ABORTED, "");
	CHECK_AWAIT(leaves[2]);
}

static tutti_future *chain_on(tutti_group *world, tutti_future *first)
{
	tutti_future *last = tutti_retain(first);

	for (int i = 0; i < 90000; i++) {
		tutti_future *next = i % 3 == 0 ? tutti_then(last, go_on_with, NULL)
				     : i % 3 == 1
					     ? tutti_all(world, &last, 1)
					     : tutti_barrier(world, TUTTI_OPTIONS(.after = last));

		tutti_release(last);
		last = next;
	}
	return last;
}

LOCAL(a_long_chain_needs_no_deep_stack)
{
	for (int fails = 0; fails < 2; fails++) {
		tutti_future *first = tutti_promise(world), *last = chain_on(world, first);

		CHECK_OK(tutti_complete(first, fails ? TUTTI_SYSTEM : TUTTI_OK, NULL));
		CHECK_STATUS(tutti_await(last), fails ? TUTTI_ABORTED : TUTTI_OK);
		CHECK_EQ(calls, 30000);
		tutti_release(first);
	}
}

LOCAL(a_future_of_another_world_is_refused)
{
	tutti_group *other;

	CHECK_OK(tutti_init(TUTTI_CONFIG(.world_size = 1), &other));

	tutti_future *foreign = tutti_promise(other), *ready = tutti_timer(world, 0);
	CHECK_FAILS(tutti_all(world, &foreign, 1), TUTTI_INVALID, "another world");
	CHECK_FAILS(tutti_any(world, &foreign, 1), TUTTI_INVALID, "another world");
	CHECK_FAILS(tutti_then(ready, go_on_with, foreign), TUTTI_INVALID, "another world");
	CHECK_FAILS(tutti_barrier(world, TUTTI_OPTIONS(.after = foreign)), TUTTI_INVALID, "after");
	tutti_release(ready);
	tutti_release(foreign);
	CHECK_OK(tutti_finalize(other));
}

LOCAL(a_message_that_is_held_back_takes_its_place_when_it_starts)
{
	tutti_future *gate = tutti_promise(world);
	const int values[] = {1, 2};
	tutti_future *held =
		tutti_send(world, &values[0], 1, TUTTI_I32, 0, 0, TUTTI_OPTIONS(.after = gate));
	tutti_future *free = tutti_send(world, &values[1], 1, TUTTI_I32, 0, 0, NULL);
	int got;

	CHECK_OK(tutti_complete(gate, TUTTI_OK, NULL));
	for (int want = 2; want > 0; want--) {
		CHECK_AWAIT(tutti_recv(world, &got, 1, TUTTI_I32, 0, 0, NULL));
		CHECK_EQ(got, want);
	}
	CHECK_AWAIT(held);
	CHECK_AWAIT(free);
	CHECK_AWAIT(gate);
}

LOCAL(ending_an_operation_that_is_held_back_leaves_its_gate_alone)
{
	tutti_future *gate = tutti_promise(world);
	tutti_future *held = tutti_barrier(world, TUTTI_OPTIONS(.after = gate, .timing = 1));

	tutti_abort(held);
	CHECK_STATUS(tutti_wait(held, TUTTI_FOREVER), TUTTI_ABORTED);
	CHECK_EQ(tutti_future_started_ns(held), -1);
	CHECK_EQ(tutti_future_elapsed_ns(held), -1);
	tutti_release(held);
	CHECK_FAILS(tutti_barrier(world, TUTTI_OPTIONS(.after = gate, .timeout_ms = 5)),
		    TUTTI_TIMEOUT, "");
	CHECK_OK(tutti_complete(gate, TUTTI_OK, NULL));
	CHECK_AWAIT(gate);
}

static tutti_future *sum(tutti_group *world, int *value, tutti_future *after)
{
	return tutti_allreduce(world, value, value, 1, TUTTI_I32, TUTTI_SUM,
			       TUTTI_OPTIONS(.after = after));
}

static void held_back(tutti_group *world)
{
	tutti_future *gate = tutti_promise(world);
	int early = 1, late = 10;
	tutti_future *held = sum(world, &early, this_rank() == 1 ? gate : NULL);
	tutti_future *again = sum(world, &early, held);

	CHECK_AWAIT(sum(world, &late, NULL));
	CHECK_EQ(late, 30);
	CHECK_PENDING(held);
	meet_driving(world);
	if (this_rank() == 1)
		early = 5; /* the input is read only when it starts */
	CHECK_OK(tutti_complete(gate, TUTTI_OK, NULL));
	tutti_release(gate);
	tutti_release(held);
	CHECK_AWAIT(again);
	CHECK_EQ(early, 21);
}

Test(composition, after_delays_the_start_but_not_the_place_in_the_order)
{
	RUN(3, held_back, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

static void gate_breaks(tutti_group *world)
{
	tutti_future *gate = tutti_promise(world);
	bool culprit = this_rank() == 1;
	int value = 1;

	/* It breaks while the operation waits, and then is broken beforehand. */
	for (int i = 0; i < 2; i++) {
		tutti_future *held = sum(world, &value, culprit ? gate : NULL);

		tutti_complete(gate, TUTTI_SYSTEM, "no input");
		CHECK_FAILS(held, TUTTI_ABORTED, culprit ? "no input" : "rank 1");
	}
	tutti_release(gate);
	value = 1;
	CHECK_AWAIT(sum(world, &value, NULL));
	CHECK_EQ(value, 3);
}

Test(composition, a_failure_of_after_aborts_the_operation_on_every_rank)
{
	RUN(3, gate_breaks, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

static void check_identity(tutti_future *future, tutti_kind kind, const char *name,
			   uint64_t sequence)
{
	CHECK_EQ(tutti_future_kind(future), kind);
	CHECK_THAT(strcmp(tutti_future_name(future), name) == 0, "%s is named %s", name,
		   tutti_future_name(future));
	CHECK_EQ(tutti_future_sequence(future), sequence);
	tutti_wait(future, TUTTI_FOREVER);
	CHECK_EQ(tutti_future_started_ns(future), -1);
	CHECK_EQ(tutti_future_elapsed_ns(future), -1);
	tutti_release(future);
}

static void identities(tutti_group *world)
{
	char name[] = "gradients";
	int value = 0, rank = this_rank();
	tutti_group *group;
	tutti_future *named = tutti_barrier(world, TUTTI_OPTIONS(.name = name));

	name[0] = '\0';
	check_identity(named, TUTTI_KIND_BARRIER, "gradients", 1);
	check_identity(sum(world, &value, NULL), TUTTI_KIND_ALLREDUCE, "allreduce", 2);
	check_identity(tutti_send(world, &value, 1, TUTTI_I32, 1 - rank, 0, NULL), TUTTI_KIND_SEND,
		       "send", 0);
	check_identity(tutti_recv(world, &value, 1, TUTTI_I32, 1 - rank, 0, NULL), TUTTI_KIND_RECV,
		       "recv", 0);
	check_identity(tutti_batch(world, NULL, 0, NULL), TUTTI_KIND_BATCH, "batch", 0);
	check_identity(tutti_timer(world, 0), TUTTI_KIND_OTHER, "timer", 0);
	check_identity(tutti_broadcast(world, NULL, 1, TUTTI_I32, 0, NULL), TUTTI_KIND_BROADCAST,
		       "broadcast", 3);
	check_identity(tutti_group_split(world, 0, 0, &group, TUTTI_OPTIONS(.name = "half")),
		       TUTTI_KIND_GROUP_SPLIT, "half", 4);
	check_identity(tutti_barrier(group, NULL), TUTTI_KIND_BARRIER, "barrier", 1);
	CHECK_FAILS(tutti_broadcast(world, NULL, 1, TUTTI_I32, 0, TUTTI_OPTIONS(.name = "weights")),
		    TUTTI_INVALID, "weights");
}

Test(composition, a_future_tells_its_kind_name_and_sequence)
{
	RUN(2, identities);
}

/* Rank 0's barrier starts after its gate, and cannot end before rank 1 has called it. */
static void timed(tutti_group *world)
{
	_Atomic int64_t *other_called = job_scratch();

	if (this_rank() == 1) {
		gate_wait_driving(world, 0, 1);
		*other_called = now_ns();
		CHECK_AWAIT(tutti_barrier(world, NULL));
		return;
	}

	tutti_future *gate = tutti_promise(world);
	tutti_future *barrier = tutti_barrier(world, TUTTI_OPTIONS(.after = gate, .timing = 1));
	int64_t opened = now_ns();
	CHECK_OK(tutti_complete(gate, TUTTI_OK, NULL));
	CHECK_PENDING(barrier);
	CHECK_EQ(tutti_future_elapsed_ns(barrier), -1);
	gate_open(0);
	CHECK_OK(tutti_wait(barrier, TUTTI_FOREVER));

	int64_t started = tutti_future_started_ns(barrier);
	int64_t ended = started + tutti_future_elapsed_ns(barrier);
	CHECK(opened <= started && started <= *other_called);
	CHECK(*other_called <= ended && ended <= now_ns());
	tutti_release(barrier);
	tutti_release(gate);
}

Test(composition, timing_runs_from_the_start_to_the_end)
{
	RUN(2, timed, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}
