/* How a job ends: by a failed rank, by a signal, or by the death of the launcher. */
#include "tests/tools/run_shell.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define HANG_MS 30000

/* A grandchild in a session of its own, which ignores SIGTERM and says when it is there. */
#define START_DAEMON \
	"(setsid sh -c 'trap \"\" TERM; touch up$RANK; exec sleep 600' &); " UNTIL_EXISTS("up$" \
											  "RANK")

TestSuite(run_end, .fini = shell_clean, .timeout = 60);

Test(run_end, names_the_rank_that_failed_and_ends_the_rest)
{
	struct shell *shell =
		shell_run(JOB("-n 3"), "[ $RANK != 1 ] || { echo dying >&2; exit 7; }; sleep 600");

	assert_status(shell, 7);
	assert_has(shell->err, "dying\ntutti run: rank 1 (pid ");
	assert_has(shell->err, "exited with status 7\n");
	cr_assert_eq(occurrences(shell->err, "(pid "), 1, "%s", shell->err);
}

Test(run_end, names_the_signal_that_killed_a_rank)
{
	struct shell *shell = shell_run(JOB("-n 2"), "[ $RANK = 0 ] || kill -SEGV $$");

	assert_status(shell, 128 + SIGSEGV);
	assert_has(shell->err, "rank 1 (pid ");
	assert_has(shell->err, "killed by signal 11 (SIGSEGV");
}

/* Rank 1 fails first, and rank 0 does `then` once that one has been reaped. */
#define AFTER_RANK_1(then) \
	"if [ $RANK = 1 ]; then echo $$ >pid; exit 3; fi; " \
	"until [ -s pid ] && [ ! -e /proc/$(cat pid) ]; do sleep 0.01; done; " then

Test(run_end, a_survivor_can_say_what_it_saw)
{
	struct shell *shell = shell_run(JOB("-n 2"), AFTER_RANK_1("echo lost a peer >&2; exit 1"));

	assert_status(shell, 3);
	assert_has(shell->err, "lost a peer\n");
}

Test(run_end, a_crash_outranks_an_exit_status_but_an_abort_does_not)
{
	struct shell *shell = shell_run(JOB("-n 2 -k"), AFTER_RANK_1("kill -KILL $$"));

	assert_status(shell, 128 + SIGKILL);
	shell = shell_run(JOB("-n 2 -k"), AFTER_RANK_1("kill -ABRT $$"));
	assert_status(shell, 3);
}

Test(run_end, keep_going_lets_the_rest_finish)
{
	/* It outlasts the second that a survivor gets by default. */
	struct shell *shell =
		shell_run(JOB("-n 2 --keep-going"), AFTER_RANK_1("sleep 1.5; echo finished"));

	assert_status(shell, 3);
	cr_assert_str_eq(shell->out, "finished\n");
}

Test(run_end, keep_going_succeeds_if_the_ranks_that_failed_were_killed)
{
	struct shell *shell = shell_run(JOB("-n 3 -k"), "[ $RANK = 1 ] || kill -KILL $$");

	assert_status(shell, 0);
	shell = shell_run(JOB("-n 2 -k"), "kill -KILL $$");
	assert_status(shell, 128 + SIGKILL);
	shell = shell_run(JOB("-n 3 -k"), "[ $RANK != 1 ] || kill -KILL $$; exit $RANK");
	assert_status(shell, 128 + SIGKILL);
}

Test(run_end, keep_going_does_not_hide_that_the_job_was_interrupted)
{
	struct shell *shell =
		shell_start(JOB("-n 2 -k"),
			    "[ $RANK = 1 ] || trap 'exit 0' TERM; echo ready; sleep 600 & wait");

	shell_await("ready\n", 2);
	kill(shell->pid, SIGTERM);
	shell_finish();
	assert_status(shell, 128 + SIGTERM);
}

Test(run_end, keep_going_does_not_hide_a_death_by_a_signal_that_it_passed_on)
{
	struct shell *shell =
		shell_start(JOB("-n 2 -k"),
			    "[ $RANK = 1 ] || trap 'exit 0' USR1; echo ready; sleep 600 & wait");

	shell_await("ready\n", 2);
	kill(shell->pid, SIGUSR1);
	shell_finish();
	assert_status(shell, 128 + SIGUSR1);
}

Test(run_end, kills_a_rank_that_ignores_sigterm)
{
	struct shell *shell =
		shell_run(JOB("-n 2 --grace 0"), "trap '' TERM; touch $RANK; " UNTIL_EXISTS(
							 "0") "[ $RANK = 0 ] || exit 5; sleep 600");

	assert_status(shell, 5);
	assert_has(shell->err, "killing 1 rank ");
}

Test(run_end, ends_what_successful_ranks_leave_behind)
{
	struct shell *shell = shell_run(JOB("-n 2 --grace 0"), START_DAEMON);

	assert_status(shell, 0);
	assert_has(shell->err, "left behind");
}

Test(run_end, passes_on_the_signals_that_end_a_job)
{
	static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

	for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++) {
		struct shell *shell = shell_start(JOB("-n 2"), "echo ready; exec sleep 600");

		shell_await("ready\n", 2);
		kill(shell->pid, signals[i]);
		shell_finish();
		assert_status(shell, 128 + signals[i]);
		cr_assert(shell_is_deserted(0));
	}
}

Test(run_end, ranks_can_handle_signals_and_choose_the_status)
{
	struct shell *shell = shell_start(JOB("-n 2 --grace 600"),
					  "trap 'echo usr1' USR1; trap 'echo saved; exit 9' TERM; "
					  "echo ready; while :; do sleep 0.05; done");

	shell_await("ready\n", 2);
	kill(shell->pid, SIGUSR1);
	shell_await("usr1\n", 2);
	kill(shell->pid, SIGTERM);
	shell_finish();
	assert_status(shell, 9);
	cr_assert_eq(occurrences(shell->out, "saved\n"), 2);
}

Test(run_end, a_signal_that_the_ranks_ignore_still_ends_the_job)
{
	struct shell *shell =
		shell_start(JOB("-n 2 --grace 0"), "trap '' INT; echo ready; sleep 600");

	shell_await("ready\n", 2);
	kill(shell->pid, SIGINT);
	shell_finish();
	assert_status(shell, 128 + SIGINT);
	cr_assert(shell_is_deserted(HANG_MS));
}

Test(run_end, survives_a_hangup_under_nohup)
{
	struct shell *shell =
		shell_start("trap '' HUP; " JOB("-n 2 --grace 0"),
			    "trap exit USR1; echo ready; while :; do sleep 0.05; done");

	shell_await("ready\n", 2);
	kill(shell->pid, SIGHUP);
	kill(shell->pid, SIGUSR1);
	shell_finish();
	assert_status(shell, 0);
}

Test(run_end, ctrl_c_ends_the_job_and_the_launcher_dies_of_it)
{
	struct shell *shell = shell_start_on_terminal(JOB("-n 2"), "echo ready; exec sleep 600");

	shell_await("ready", 2);
	cr_assert_eq(write(shell->input, "\003", 1), 1);
	shell_finish();
	assert_status(shell, -SIGINT);
	cr_assert(shell_is_deserted(0));
}

static struct shell *start_with_daemons(void)
{
	struct shell *shell = shell_start(JOB("-n 2"), START_DAEMON "echo $PPID; sleep 600");

	shell_await("\n", 2);
	cr_assert(!shell_is_deserted(0));
	return shell;
}

Test(run_end, nothing_outlives_a_killed_launcher)
{
	kill(start_with_daemons()->pid, SIGKILL);
	cr_assert(shell_is_deserted(HANG_MS));
}

Test(run_end, nothing_outlives_a_killed_process_group)
{
	struct shell *shell = start_with_daemons();
	pid_t supervisor = (pid_t)strtol(shell->out, NULL, 10);

	while (getpgid(supervisor) == shell->pid) /* it leaves once all ranks have started */
		usleep(1000);
	kill(-shell->pid, SIGKILL);
	cr_assert(shell_is_deserted(HANG_MS));
}

Test(run_end, nothing_outlives_a_killed_supervisor)
{
	struct shell *shell = start_with_daemons();
	pid_t supervisor = (pid_t)strtol(shell->out, NULL, 10);

	cr_assert_gt(supervisor, 1);
	kill(supervisor, SIGKILL);
	shell_finish();
	assert_status(shell, 128 + SIGKILL);
	assert_has(shell->err, "supervisor was killed");
	cr_assert(shell_is_deserted(0));
}

Test(run_end, a_stalled_reader_does_not_hold_up_a_signal)
{
	struct shell *shell = shell_start(JOB("-n 2 --grace 0"), "exec yes");

	shell_await("y\n", 1);
	kill(shell->pid, SIGTERM);
	shell_wait();
	assert_status(shell, 128 + SIGTERM);
	cr_assert(shell_is_deserted(HANG_MS));
}
