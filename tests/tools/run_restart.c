/* `tutti run --restart`: which ranks start again, with what, and how the job then ends. */
#include "tests/tools/run_shell.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* For scripts: runs `first` in the first process of a rank only. */
#define AT_FIRST(first) "[ -e began$RANK ] || { touch began$RANK; " first "; }; "
/* Passes tutti_init with the other ranks, after which the launcher takes the rank for a member. */
#define JOIN "TUTTI_ELASTIC=off " TUTTI_LAUNCHED_DIR "/launched init >/dev/null; "

TestSuite(run_restart, .fini = shell_clean, .timeout = 60);

Test(run_restart, a_rank_gets_the_same_environment_cores_and_process_group)
{
	struct shell *shell =
		shell_run(JOB("-n 2 --restart --prefix"),
			  "show() { env | sort; grep Cpus_ /proc/$$/status; cut -d' ' -f5 "
			  "/proc/$$/stat; }; " AT_FIRST("show >was$RANK; [ $RANK = 0 ] || exit 3; "
							"kill -KILL $$") "show | diff was$RANK - "
									 "&& echo $TUTTI_ELASTIC");

	assert_status(shell, 0);
	assert_has(shell->out, "[0] on\n");
	assert_has(shell->out, "[1] on\n");
	assert_has(shell->err, "was killed by signal 9");
	assert_has(shell->err, "exited with status 3");
	cr_assert_eq(occurrences(shell->err, "restarted rank "), 2, "%s", shell->err);
}

Test(run_restart, keeps_the_users_choice_of_elastic)
{
	const char *script = "echo \"<$TUTTI_ELASTIC>\"";

	cr_assert_str_eq(shell_run("export TUTTI_ELASTIC=off; " JOB("-n 1 --restart"), script)->out,
			 "<off>\n");
	cr_assert_str_eq(shell_run("export TUTTI_ELASTIC=' '; " JOB("-n 1 --restart"), script)->out,
			 "<on>\n");
	cr_assert_str_eq(shell_run(JOB("-n 1"), script)->out, "<>\n");
}

Test(run_restart, backs_off_and_ends_the_job_at_the_limit)
{
	struct shell *shell = shell_run(JOB("-n 2 --restart=3"),
					"[ $RANK = 1 ] || exec sleep 600; echo try; exit 4");

	assert_status(shell, 4);
	cr_assert_eq(occurrences(shell->out, "try\n"), 4);
	assert_has(shell->err, "after 0.1 s (restart 1)");
	assert_has(shell->err, "after 0.4 s (restart 3)");
	assert_has(shell->err, "giving up on rank 1 after 3 restarts");
}

Test(run_restart, with_keep_going_the_job_outlives_the_limit)
{
	struct shell *shell =
		shell_run(JOB("-n 2 -k --restart=1"), "[ $RANK = 0 ] || kill -KILL $$");

	assert_status(shell, 0);
	assert_has(shell->err, "giving up on rank 1 after 1 restart\n");
}

Test(run_restart, a_signal_stops_the_restarts)
{
	struct shell *shell = shell_start(JOB("-n 1 --restart"), "echo try; exit 4");

	shell_await("try\n", 2);
	kill(shell->pid, SIGTERM);
	shell_finish();
	cr_assert(shell->status == 4 || shell->status == 128 + SIGTERM, "%d", shell->status);
	cr_assert(shell_is_deserted(0));
}

Test(run_restart, a_closed_pipe_stops_the_restarts)
{
	cr_assert_str_eq(shell_run("tutti run -n 2 --restart yes | head -n 1", NULL)->out, "y\n");
	cr_assert_str_eq(shell_run("tutti run -n 1 --restart yes | head -n 1", NULL)->out, "y\n");
}

Test(run_restart, a_program_that_has_gone_counts_as_a_failure)
{
	struct shell *shell = shell_run("echo '#!/bin/sh\nrm once; exit 1' >once; chmod +x once; "
					"exec tutti run -n 1 --restart=2 ./once",
					NULL);

	assert_status(shell, 127);
	cr_assert_eq(occurrences(shell->err, "cannot run './once'"), 2, "%s", shell->err);
}

/* Rank 0 finishes while the second process of rank 1 has not joined. */
#define STRANDED \
	AT_FIRST(JOIN "[ $RANK = 0 ] || kill -KILL $$; " UNTIL_EXISTS("waits") "exit") \
	"touch waits; exec sleep 600"

Test(run_restart, ends_a_process_that_waits_for_a_finished_job)
{
	struct shell *shell = shell_run(JOB("-n 2 --restart"), STRANDED);

	assert_status(shell, 128 + SIGKILL);
	assert_has(shell->err, "the job has ended before rank 1 could join it again");
	shell = shell_run(JOB("-n 2 --restart -k"), STRANDED);
	assert_status(shell, 0);
}

#define AFTER_RANK_0 \
	"if [ $RANK = 0 ]; then echo $$ >pid; exit; fi; " \
	"until [ -s pid ] && [ ! -e /proc/$(cat pid) ]; do sleep 0.01; done; "

Test(run_restart, does_not_restart_the_last_member_of_a_finished_job)
{
	struct shell *shell = shell_run(JOB("-n 2 --restart"), JOIN AFTER_RANK_0 "exit 5");

	assert_status(shell, 5);
	cr_assert_eq(occurrences(shell->err, "restarted"), 0, "%s", shell->err);
}

Test(run_restart, ranks_that_have_all_died_form_a_new_job_and_may_finish_at_any_time)
{
	/* Rank 1 outlasts the time that a stranded process gets. */
	struct shell *shell = shell_run(JOB("-n 2 --restart"),
					JOIN AT_FIRST("exit 1") AFTER_RANK_0 "sleep 2; echo saved");

	assert_status(shell, 0);
	cr_assert_str_eq(shell->out, "saved\n");
}

#define ELASTIC TUTTI_LAUNCHED_DIR "/elastic"

Test(run_restart, an_elastic_job_outlives_rank_0_and_another_rank)
{
	struct shell *shell = shell_run(JOB("-n 3 --restart"), "exec " ELASTIC " 0 2 0");

	assert_status(shell, 0);
	assert_has(shell->out, "RANK 0 has finished round 4 as a newcomer\n");
	assert_has(shell->out, "RANK 1 has finished round 4\n");
	assert_has(shell->out, "RANK 2 has finished round 4 as a newcomer\n");
	cr_assert_eq(occurrences(shell->err, "restarted rank "), 3, "%s", shell->err);
}

/* The second process of rank 0 would wait in tutti_init for ten minutes. */
Test(run_restart, an_elastic_job_may_finish_while_a_newcomer_waits)
{
	struct shell *shell =
		shell_run(JOB("-n 2 --restart -k"),
			  "[ $RANK = 0 ] || { " ELASTIC
			  " 0 quit; " UNTIL_EXISTS("again") "exit; }; " AT_FIRST(
				  "exec " ELASTIC " 0 quit") "touch again; exec " ELASTIC);

	assert_status(shell, 0);
	cr_assert_str_eq(shell->out, "RANK 1 has finished round 1\n");
	assert_has(shell->err, "the job has ended before rank 0 could join it again");
}

Test(run_restart, refuses_a_limit_that_is_a_word_of_its_own)
{
	struct shell *shell = shell_run("tutti run --restart 3 -n 2 true", NULL);

	assert_status(shell, 2);
	assert_has(shell->err, "--restart=3");
}
