/* The loop of docs/recovery.md, which blocks.py takes out of that page. */
#include "tests/harness.h"

#include <stdlib.h>

TestSuite(docs_recovery, .timeout = 300);

#define die(message) FAIL("%s", message)

struct state {
	bool valid, finished;
	int steps;
};

/* The processes that have started the job die, one after the other. */
static tutti_status work(tutti_group *group, struct state *state)
{
	tutti_future *changed = tutti_group_changed(group);
	tutti_status status =
		tutti_size(group) == 2 ? TUTTI_OK : tutti_wait(changed, TUTTI_FOREVER);

	while (tutti_size(group) == 2 && status == TUTTI_OK && !state->finished) {
		if ((status = tutti_await(tutti_barrier(group, NULL))) != TUTTI_OK)
			break;
		if (state->steps++ == 2 * this_rank() + 1 && !tutti_joined_late(group))
			kill_rank(this_rank());
		state->finished = state->steps == 10;
	}
	tutti_release(changed);
	return status;
}

static void run_the_recovery_loop(void)
{
	if (this_rank() >= 2)
		wait_until_gone(this_rank() - 2);
	setenv("RANK", this_rank() % 2 ? "1" : "0", 1);
	setenv("WORLD_SIZE", "2", 1);
	setenv("TUTTI_ELASTIC", "on", 1);
#include "recovery_loop.inc"
	CHECK_EQ(state.steps, 10);
}

Test(docs_recovery, the_loop_outlives_all_first_processes)
{
	RUN(4, .raw = run_the_recovery_loop);
}
