/* The text server. Its clients and its faults are the scripts in inference/. */
#include "tests/examples/launch.h"
#include "tests/harness.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(inference_server, .timeout = 3600, .fini = shell_clean);

/* `command` is a script and its arguments. */
static void assert_passes(const char *python, const char *command)
{
	char line[512];

	snprintf(line, sizeof(line), "exec %s -B \"$SCRIPT\"/%s", python, command);
	setenv("INFERENCE", TUTTI_EXAMPLES_DIR "/inference", 1);

	struct shell *shell = shell_run(line, TUTTI_SOURCE_DIR "/tests/examples/inference");
	assert_status(shell, 0);
}

Test(inference_server, any_number_of_ranks_gives_the_tokens_recorded_from_transformers)
{
	assert_passes("python3", "reference.py recorded");
}

static void require_distilgpt2(void)
{
	ONLY_IN_FULL_RUN("it needs a model of 350 MB");
	if (!getenv("DISTILGPT2") || !getenv("TRANSFORMERS_PYTHON"))
		cr_skip_test("./dev test full fetches distilgpt2 and transformers for it");
}

Test(inference_server, distilgpt2_gives_the_tokens_of_transformers)
{
	require_distilgpt2();
	assert_passes("\"$TRANSFORMERS_PYTHON\"", "reference.py \"$DISTILGPT2\"");
}

Test(inference_server, bad_requests_are_refused)
{
	assert_passes("python3", "behaviour.py bad_requests");
}

Test(inference_server, bad_models_are_refused)
{
	assert_passes("python3", "behaviour.py bad_models");
}

Test(inference_server, sampling_follows_the_seed_and_the_temperature)
{
	assert_passes("python3", "behaviour.py sampling");
}

Test(inference_server, a_request_is_cancelled_when_its_client_leaves)
{
	assert_passes("python3", "behaviour.py cancelling");
}

Test(inference_server, an_extra_process_joins_and_rank_0_leaves_without_dropping_a_request)
{
	assert_passes("python3", "behaviour.py replacement");
}

Test(inference_server, killed_ranks_come_back_under_tutti_run)
{
	assert_passes("python3", "behaviour.py under_tutti_run");
}

Test(inference_server, random_kills_and_stops_give_no_wrong_token)
{
	assert_passes("python3", full_run() ? "chaos.py 1000" : "chaos.py 7");
}

Test(inference_server, random_kills_and_stops_give_no_wrong_token_of_distilgpt2)
{
	require_distilgpt2();
	assert_passes("python3", "chaos.py 30 --model \"$DISTILGPT2\" --tokens 12 --timeout 5000");
}
