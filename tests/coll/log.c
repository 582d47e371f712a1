/* What the log says at each level, and where it goes. */
#include "tests/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(log, .timeout = 240);

struct lines {
	char text[16384];
	int count[TUTTI_LOG_DEBUG + 1];
};

static void collect(tutti_log_level level, const char *message, void *arg)
{
	struct lines *lines = arg;
	size_t used = strlen(lines->text);

	CHECK(!strchr(message, '\n'));
	lines->count[level]++;
	snprintf(lines->text + used, sizeof(lines->text) - used, "%s\n", message);
}

/* A success, a failure and a cause for a warning. */
static void live_a_life(const tutti_config *config)
{
	tutti_group *world;
	int32_t x = 1;

	CHECK_OK(tutti_init(config, &world));
	CHECK_AWAIT(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_MAX,
				    TUTTI_OPTIONS(.name = "100%s\nnew line")));
	CHECK_FAILS(tutti_recv(world, &x, 1, TUTTI_I32, 0, 7, TUTTI_OPTIONS(.timeout_ms = 1)),
		    TUTTI_TIMEOUT, "");
	tutti_free(world, &x);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	CHECK_OK(tutti_finalize(world));
}

static const char *stderr_at(const char *level)
{
	setenv("TUTTI_LOG", level, 1);
	capture_stderr();
	live_a_life(NULL);
	return captured_stderr();
}

static void levels(void)
{
	CHECK_EQ(strlen(stderr_at("OFF")), 0);

	const char *text = stderr_at("");
	CHECK(strstr(text, "tutti: warning: tutti_free ignores") == text);
	CHECK_EQ(strlen(strchr(text, '\n')), 1);
	CHECK_EQ(strlen(strchr(stderr_at("warn"), '\n')), 1);

	text = stderr_at(" Info ");
	CHECK_CONTAINS(text, "warning: tutti_free ignores");
	CHECK_CONTAINS(text,
		       "info: rank 0: recv from rank 0 with tag 7 on group 'world' timed out");
	CHECK_CONTAINS(text, "info: rank 0 finalizes; operations: 3 ended, 1 failed\n");
	CHECK(!strstr(text, "allreduce"));

	text = stderr_at("debug");
	CHECK_CONTAINS(text, "debug: rank 0 calls allreduce #1 '100%s?new line' on group 'world' "
			     "(1 i32, max)\n");
	CHECK_CONTAINS(text, "debug: rank 0 has finished barrier #2 on group 'world' in ");
}

Test(log, each_level_adds_to_the_one_before)
{
	RUN(1, .raw = levels);
}

static void refuses_level(void)
{
	tutti_group *world;

	setenv("TUTTI_LOG", "loud", 1);
	CHECK_STATUS(tutti_init(NULL, &world), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(),
		       "TUTTI_LOG is 'loud'; the accepted values are off, warning, info and debug");
	CHECK_STATUS(tutti_init(TUTTI_CONFIG(.log = (tutti_log_level)5), &world), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "config->log is '5'");
}

Test(log, an_unknown_level_is_refused)
{
	RUN(1, .raw = refuses_level);
}

static void own_logs(void)
{
	struct lines lines = {0};
	bool verbose = this_rank() == 1;

	live_a_life(TUTTI_CONFIG(.rank = this_rank(), .world_size = 2, .log_callback = collect,
				 .log = verbose ? TUTTI_LOG_DEBUG : TUTTI_LOG_WARNING,
				 .log_arg = &lines));
	CHECK_EQ(lines.count[TUTTI_LOG_WARNING], 1);
	CHECK_EQ(lines.count[TUTTI_LOG_DEBUG], verbose ? 5 : 0);
	CHECK_EQ(lines.count[TUTTI_LOG_INFO] > 0, verbose);
	CHECK(!strstr(lines.text, "rank 0 calls"));
}

Test(log, worlds_in_one_process_have_their_own_level_and_callback)
{
	RUN(2, .raw = own_logs, .threads = true);
}

static void log_a_loss(void)
{
	struct lines lines = {0};
	tutti_group *world;

	setenv("TUTTI_LOG", "off", 1);
	capture_stderr();
	CHECK_OK(tutti_init(
		TUTTI_CONFIG(.log = TUTTI_LOG_INFO, .log_callback = collect, .log_arg = &lines),
		&world));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet();
	if (this_rank() == 1)
		kill_rank(1);
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "");
	CHECK_OK(tutti_finalize(world));

	CHECK_EQ(strlen(captured_stderr()), 0);
	CHECK_CONTAINS(lines.text, "rank 0 of 2 (");
	CHECK_CONTAINS(lines.text, in_mode(MODE_SHM)
					   ? "loop epoll, progress thread, transports: shm\n"
					   : "transports: tcp at 127.0.0.1:");
	CHECK_CONTAINS(lines.text, "rank 0 has a link to rank 1 (");
	CHECK_CONTAINS(lines.text, in_mode(MODE_SHM) ? "): shm\n" : "): tcp\n");
	CHECK_CONTAINS(lines.text, "rank 0 has lost rank 1 (");
	CHECK_CONTAINS(lines.text, "rank 0: barrier #2 on group 'world' failed: rank 1 (");
}

Test(log, the_callback_hears_of_init_links_and_losses_in_place_of_stderr)
{
	RUN(2, .raw = log_a_loss, .modes = BOTH_TRANSPORTS | MODE_EPOLL);
}
