/* What becomes of the ranks' output. */
#include "tests/tools/run_shell.h"

#include <unistd.h>

TestSuite(run_output, .fini = shell_clean, .timeout = 60);

Test(run_output, keeps_stdout_and_stderr_apart)
{
	struct shell *shell = shell_run("tutti run -n 2 sh -c 'echo out; echo err >&2'", NULL);

	cr_assert_str_eq(shell->out, "out\nout\n");
	cr_assert_str_eq(shell->err, "err\nerr\n");
}

Test(run_output, holds_half_a_line_while_another_rank_writes)
{
	struct shell *shell =
		shell_start("exec tutti run -n 2 --prefix sh -c \"$SCRIPT\"",
			    "if [ $RANK = 0 ]; then printf 'first '; touch begun; read x; echo "
			    "half; exit; fi; " UNTIL_EXISTS("begun") "echo whole");

	shell_await("whole\n", 1);
	cr_assert_eq(write(shell->input, "\n", 1), 1);
	shell_finish();
	cr_assert_str_eq(shell->out, "[1] whole\n[0] first half\n");
}

Test(run_output, loses_and_tears_nothing_of_a_flood)
{
	struct shell *shell = shell_run(
		"tutti run -n 4 -p sh -c \"$SCRIPT\" 2>&1 | sort | uniq -c | tr -s ' '",
		"yes out-of-$RANK | head -n 30000 & yes err-of-$RANK | head -n 30000 >&2; wait");

	cr_assert_str_eq(shell->out, " 30000 [0] err-of-0\n 30000 [0] out-of-0\n"
				     " 30000 [1] err-of-1\n 30000 [1] out-of-1\n"
				     " 30000 [2] err-of-2\n 30000 [2] out-of-2\n"
				     " 30000 [3] err-of-3\n 30000 [3] out-of-3\n");
}

Test(run_output, keeps_lines_of_a_mebibyte_whole)
{
	struct shell *shell = shell_run(
		"tutti run -n 3 sh -c \"$SCRIPT\" >all; wc -c <all; tr -s 012 <all | sort",
		"head -c 1048576 /dev/zero | tr '\\0' $RANK; echo");

	cr_assert_str_eq(shell->out, "3145731\n0\n1\n2\n");
}

Test(run_output, passes_one_ranks_bytes_unchanged)
{
	struct shell *shell =
		shell_run("{ head -c 100000 /dev/urandom; head -c 3000000 /dev/zero; } >bytes; "
			  "tutti run -n 2 cat <bytes >copy && cmp bytes copy",
			  NULL);

	assert_status(shell, 0);
}

Test(run_output, separates_last_lines_that_have_no_end)
{
	cr_assert_str_eq(shell_run("tutti run -n 3 printf end", NULL)->out, "end\nend\nend");
}

Test(run_output, ends_the_job_when_the_reader_leaves)
{
	struct shell *shell =
		shell_run("{ tutti run -n 2 yes; echo status $? >&2; } | head -n 1", NULL);

	cr_assert_str_eq(shell->out, "y\n");
	assert_has(shell->err, "status 141\n");
}

Test(run_output, fails_when_output_cannot_be_written)
{
	struct shell *shell =
		shell_run("tutti run -n 2 sh -c '[ $RANK = 1 ] || echo lost' >/dev/full", NULL);

	assert_status(shell, 1);
	assert_has(shell->err, "cannot write the output: No space left");
}

Test(run_output, on_a_terminal_ranks_have_one_too_and_a_prompt_shows)
{
	struct shell *shell = shell_start_on_terminal("exec tutti run -n 2 sh -c \"$SCRIPT\"",
						      "[ -t 1 ] || exit 1; [ $RANK = 0 ] || exit "
						      "0; printf 'name? '; read x; echo hello $x");

	shell_await("name? ", 1);
	cr_assert_eq(write(shell->input, "Ada\n", 4), 4);
	shell_finish();
	assert_status(shell, 0);
	assert_has(shell->out, "hello Ada\r\n");
}
