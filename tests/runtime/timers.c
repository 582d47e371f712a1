/* The heap of timers, against a plain array. */
#include "runtime/loop/timers.h"

#include <criterion/criterion.h>
#include <stdlib.h>

TestSuite(timer_heap, .timeout = 60);

enum {
	TIMERS = 200
};

static int64_t earliest(const struct timer *timers, const bool *running)
{
	int64_t deadline = NEVER;

	for (int i = 0; i < TIMERS; i++)
		if (running[i] && timers[i].deadline < deadline)
			deadline = timers[i].deadline;
	return deadline;
}

Test(timer_heap, keeps_the_earliest_first_through_random_changes)
{
	static struct timer timers[TIMERS];
	bool running[TIMERS] = {false};
	struct timers heap = {0};
	unsigned seed = 1;

	for (int step = 0; step < 50000; step++) {
		ptrdiff_t i =
			step % 5 == 0 && heap.first ? heap.first - timers : rand_r(&seed) % TIMERS;

		if (running[i]) {
			timers_remove(&heap, &timers[i]);
		} else {
			timers[i].deadline = rand_r(&seed) % 300; /* so that many are equal */
			timers_add(&heap, &timers[i]);
		}
		running[i] = !running[i];
		cr_assert_eq(timers[i].from != NULL, running[i], "step %d", step);
		cr_assert_eq(heap.first ? heap.first->deadline : NEVER, earliest(timers, running),
			     "step %d", step);
	}
}

Test(timer_heap, ignores_the_removal_of_a_stopped_timer)
{
	struct timer never_started = {0}, removed = {.deadline = 1}, kept = {.deadline = 2};
	struct timers heap = {0};

	timers_add(&heap, &removed);
	timers_add(&heap, &kept);
	timers_remove(&heap, &removed);
	timers_remove(&heap, &removed);
	timers_remove(&heap, &never_started);
	cr_assert_eq(heap.first, &kept);
	timers_remove(&heap, &kept);
	cr_assert_null(heap.first);
}

/* Rising deadlines give the widest heap, and falling ones the deepest. */
Test(timer_heap, drains_a_million_timers_in_order)
{
	const int count = 1000000;
	struct timer *timers = calloc(count, sizeof(*timers));

	for (int falling = 0; falling < 2; falling++) {
		struct timers heap = {0};
		int drained = 0;

		for (int i = 0; i < count; i++) {
			timers[i].deadline = falling ? count - 1 - i : i;
			timers_add(&heap, &timers[i]);
		}
		for (; heap.first && heap.first->deadline == drained; drained++)
			timers_remove(&heap, heap.first);
		cr_assert_eq(drained, count);
		cr_assert_null(heap.first);
	}
	free(timers);
}
