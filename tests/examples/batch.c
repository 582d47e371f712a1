/* The examples that run to their end by themselves. */
#include "tests/examples/launch.h"
#include "tests/harness.h"

#include <signal.h>
#include <stdio.h>

TestSuite(examples, .timeout = 600, .fini = shell_clean);

#define assert_times(text, part, want) \
	cr_assert_eq(occurrences(text, part), want, "'%s' is not %d times in:\n%s", part, want, \
		     text)

Test(examples, the_first_ones_give_every_rank_the_result)
{
	struct shell *shell = example_run(4, "first");

	assert_status(shell, 0);
	assert_times(shell->out, "of 4: the sum is 6\n", 4);

	shell = example_run(4, "chain");
	assert_status(shell, 0);
	assert_times(shell->out, "mean 1.5, variance 1.25\n", 4);
}

Test(examples, bad_command_lines_are_refused)
{
	static const char *const cases[][2] = {
		{"train --epochs 0", "--epochs is '0'; it must be a whole number from 1 to 1000"},
		{"train --epochs=3x", "--epochs is '3x'"},
		{"train --epochs", "--epochs needs a value"},
		{"train --epoch 1", "there is no option '--epoch'"},
		{"train --data /nowhere", "install dataset-fashion-mnist"},
		{"primes", "a master needs workers"},
		{"parameter_server", "a server needs workers"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct shell *shell = example_run(1, cases[i][0]);

		assert_status(shell, 1);
		assert_has(shell->err, cases[i][1]);
	}
	assert_has(example_run(1, "search --help")->out, "(default 8080)");
}

Test(examples, primes_are_counted_whichever_workers_are_left)
{
	struct shell *shell = example_run(3, "primes --below 10000000");

	assert_status(shell, 0);
	assert_has(shell->out, "there are 664579 primes");
	assert_has(example_run(2, "primes --below 2")->out, "there are 0 primes");
	assert_has(example_run(2, "primes --below 50")->out, "there are 15 primes");

	shell = example_run(3, "primes --below 10000000 --crash 1");
	assert_has(shell->out, "worker 1 is lost");
	assert_has(shell->out, "there are 664579 primes");
	assert_times(shell->err, "tutti run:", 1);
	assert_has(example_run(2, "primes --crash 1")->err, "no worker is left");
}

/* Copies the checksum, after checking that `ranks` ranks have it. */
static void read_checksum(const struct shell *shell, int ranks, char checksum[static 32])
{
	assert_has(shell->out, "checksum is ");
	snprintf(checksum, 32, "%.20s", strstr(shell->out, "checksum is "));
	assert_times(shell->out, checksum, ranks);
}

#define SHORT_TRAINING "train --epochs 1 --images 2048"

Test(examples, training_gives_the_same_weights_on_every_rank_and_in_every_run)
{
	struct shell *shell = example_run(3, SHORT_TRAINING);
	char first[32], again[32];

	assert_status(shell, 0);
	assert_has(shell->out, "epoch 1, batch 8 of 16: loss ");
	cr_assert_gt(number_after(shell->out, "test accuracy "), 55);
	read_checksum(shell, 3, first);
	read_checksum(example_run(3, SHORT_TRAINING), 3, again);
	cr_assert_str_eq(again, first);
	read_checksum(example_run(3, SHORT_TRAINING " --seed 2"), 3, again);
	cr_assert_str_neq(again, first);
}

Test(examples, training_survives_the_loss_of_rank_0)
{
	struct shell *shell = example_run(4, SHORT_TRAINING " --crash 0");
	char checksum[32];

	assert_status(shell, 0);
	assert_times(shell->err, "\n", 1);
	assert_has(shell->out, ": the group's size is 3\n");
	cr_assert_gt(number_after(shell->out, "test accuracy "), 55);
	read_checksum(shell, 3, checksum);
}

Test(examples, training_takes_a_restarted_rank_0_back)
{
	struct shell *shell = shell_start("exec tutti run --restart -n 3 \"$SCRIPT\"/train "
					  "--epochs 1000 --images 2048 --crash 0",
					  TUTTI_EXAMPLES_DIR);
	char epoch[64], checksum[80];

	shell_await("the group's size is 3\n", 2);
	shell_await("rank 2: after epoch ", 1);
	snprintf(epoch, sizeof(epoch), "after epoch %d the weights' checksum is ",
		 (int)number_after(shell->out, "rank 2: after epoch "));
	shell_await(epoch, 3);
	snprintf(checksum, sizeof(checksum), "%.*s", (int)strlen(epoch) + 8,
		 strstr(shell->out, epoch));
	assert_times(shell->out, checksum, 3);
	assert_times(shell->out, "step 0: ", 1);
	cr_assert_gt(number_after(shell->out, "test accuracy "), 55);
}

Test(examples, training_reaches_85_percent)
{
	ONLY_IN_FULL_RUN("it trains on the whole data set");
	cr_assert_geq(number_after(example_run(2, "train")->out, "test accuracy "), 85);
	cr_assert_geq(number_after(example_run(3, "train --crash 1")->out, "test accuracy "), 85);
}

Test(examples, the_parameter_server_learns)
{
	struct shell *shell =
		example_run(3, full_run() ? "parameter_server"
					  : "parameter_server --updates 150 --images 4096");

	assert_status(shell, 0);
	assert_times(shell->out, " ends after ", 2);
	assert_has(shell->out, full_run() ? "after 4000 updates" : "after 150 updates");
	cr_assert_gt(number_after(shell->out, "test accuracy "), full_run() ? 83 : 60);
}

/* Reads reports until that many more updates have been made. */
static void await_updates(const struct shell *shell, int more)
{
	double goal = -1;

	do {
		shell_await("update ", occurrences(shell->out, "update ") + 1);
		if (goal < 0)
			goal = number_after(shell->out, "update ") + more;
	} while (number_after(shell->out, "update ") < goal);
}

Test(examples, a_stopped_and_a_dead_worker_do_not_hold_up_the_parameter_server)
{
	struct shell *shell =
		example_start(4, "parameter_server --updates 2000000000 --images 1024");

	await_updates(shell, 10);
	example_stop(1);
	kill(example_process(2), SIGKILL);
	shell_await("one worker less", 1);
	await_updates(shell, 20);

	kill(example_process(0), SIGTERM);
	shell_await("test accuracy", 1);
	shell_await("worker 3 ends", 1);
	kill(example_process(1), SIGCONT);
	shell_finish();
	assert_has(shell->out, "worker 1 ends");
	assert_times(shell->err, "\n", 1);
}
