/* tutti_runtime_dispatch_for: what it leaves for later, and that it asks to be called again. */
#include "tests/harness.h"

#include <poll.h>
#include <stdlib.h>

TestSuite(budget, .timeout = 120);

enum {
	CALLBACKS = 100
};

static void outlast_a_millisecond(tutti_future *future, void *unused)
{
	(void)future, (void)unused;
	for (int64_t began = now_ms(); now_ms() < began + 2;)
		continue;
}

static void do_nothing(tutti_future *future, void *unused)
{
	(void)future, (void)unused;
}

static bool is_readable(int fd, int ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) == 1;
}

static void runs_callbacks(tutti_group *world)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	tutti_future *done = tutti_all(world, NULL, 0);
	int fd = tutti_runtime_fd(runtime);

	for (int i = 0; i < 3 + CALLBACKS; i++)
		CHECK_OK(tutti_on_done(done, i < 3 ? outlast_a_millisecond : do_nothing, NULL));
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(tutti_runtime_dispatch_for(runtime, i * 500), 1);
		CHECK(is_readable(fd, 0));
	}
	CHECK_EQ(tutti_runtime_dispatch_for(runtime, -1), -1);
	CHECK_CONTAINS(tutti_last_error(), "budget_us is -1");
	CHECK_EQ(tutti_runtime_dispatch_for(runtime, INT64_MAX), CALLBACKS);
	tutti_release(done);
}

Test(budget, callbacks_stop_when_it_is_spent)
{
	RUN(1, runs_callbacks, .modes = BOTH_PROGRESS);
}

static void sums_in_steps(tutti_group *world)
{
	size_t count = 1 << 20;
	int32_t *values = malloc(count * sizeof(*values));
	tutti_runtime *runtime = tutti_group_runtime(world);
	int fd = tutti_runtime_fd(runtime);

	for (size_t i = 0; i < count; i++)
		values[i] = (int32_t)i;

	tutti_future *sum =
		tutti_allreduce(world, values, values, count, TUTTI_I32, TUTTI_SUM, NULL);
	while (tutti_runtime_busy(runtime))
		if (is_readable(fd, -1))
			tutti_runtime_dispatch_for(runtime, 0);
	CHECK_AWAIT(sum);
	for (size_t i = 0; i < count; i++)
		CHECK_EQ(values[i], 2 * i);
	free(values);
}

Test(budget, a_large_operation_finishes_with_a_budget_of_zero)
{
	RUN(2, sums_in_steps, .modes = EVERY_MODE);
}
