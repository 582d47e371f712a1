/* How `tutti run` starts a job, and which command lines it refuses. */
#include "tests/tools/run_shell.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(run_start, .fini = shell_clean, .timeout = 60);

Test(run_start, tells_each_rank_its_place)
{
	struct shell *shell = shell_run(
		"RANK=9 WORLD_SIZE=9 MINE=kept tutti run -n 3 sh -c \"$SCRIPT\" | sort",
		"echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $MINE");

	cr_assert_str_eq(shell->out, "0 3 0 3 127.0.0.1 kept\n"
				     "1 3 1 3 127.0.0.1 kept\n"
				     "2 3 2 3 127.0.0.1 kept\n");
	cr_assert_str_empty(shell->err);
}

Test(run_start, leaves_the_programs_arguments_alone)
{
	struct shell *shell =
		shell_run("tutti run -n1 printf '<%s>' -n 'a  b' '' --help '$x'", NULL);

	cr_assert_str_eq(shell->out, "<-n><a  b><><--help><$x>");
}

Test(run_start, gives_jobs_that_start_together_their_own_ports_and_tokens)
{
	struct shell *shell =
		shell_run("for job in 1 2 3 4 5 6 7 8; do tutti run -n 2 sh -c \"$SCRIPT\" >$job & "
			  "done; wait; "
			  "for field in 1 2 1-2; do cut -d' ' -f$field ? | sort -u | wc -l; done; "
			  "cat ? | grep -cE '^[0-9]+ [0-9a-f]{32}$'",
			  "echo $MASTER_PORT $TUTTI_TOKEN; until [ $(cat ? | wc -l) = 16 ]; do "
			  "sleep 0.05; done");

	cr_assert_str_eq(shell->out, "8\n8\n8\n16\n");
}

Test(run_start, keeps_the_users_token_unless_it_is_blank)
{
	static const char line[] = "TUTTI_TOKEN=$SCRIPT tutti run -n 1 printenv TUTTI_TOKEN";

	cr_assert_str_eq(shell_run(line, "my own")->out, "my own\n");
	cr_assert_eq(strspn(shell_run(line, " \"\" ")->out, "0123456789abcdef"), 32);
}

/* Returns 0 or the errno. */
static int try_to_listen(int port, int reuse)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_port = htons((uint16_t)port),
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
	int code =
		bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, 1) ? errno : 0;
	close(fd);
	return code;
}

Test(run_start, holds_the_port_for_rank_0)
{
	struct shell *shell =
		shell_start("exec tutti run -n 1 sh -c \"$SCRIPT\"", "echo $MASTER_PORT; read x");

	shell_await("\n", 1);
	int port = (int)strtol(shell->out, NULL, 10);
	cr_assert_eq(try_to_listen(port, 0), EADDRINUSE);
	cr_assert_eq(try_to_listen(port, 1), 0);
}

Test(run_start, gives_the_input_to_rank_0_alone)
{
	struct shell *shell =
		shell_run("echo hello | tutti run -n 3 -p sh -c \"$SCRIPT\"",
			  "if [ $RANK = 0 ]; then " UNTIL_EXISTS("1 -a -e 2") "fi; "
									      "cat; touch $RANK");

	assert_status(shell, 0);
	cr_assert_str_eq(shell->out, "[0] hello\n");
}

Test(run_start, hands_on_only_what_it_inherited)
{
	struct shell *shell = shell_run(
		"trap '' HUP; ulimit -Sn 64; sh -c \"$SCRIPT\" | sort -u >alone; "
		"tutti run -n 40 sh -c \"$SCRIPT\" | sort -u >ranks; diff alone ranks && cat ranks",
		"ulimit -Sn; ls /proc/self/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status");

	cr_assert_eq(shell->status, 0, "%s%s", shell->out, shell->err);
	assert_has(shell->out, "64\n");
}

Test(run_start, works_with_its_standard_files_closed)
{
	struct shell *shell = shell_run("tutti run -n 2 sh -c \"$SCRIPT\" <&- >&- 2>&-; echo $? *",
					"echo out && echo err >&2 && touch $RANK");

	cr_assert_str_eq(shell->out, "0 0 1\n");
}

Test(run_start, refuses_with_the_cause)
{
	static const struct {
		const char *line, *message;
		int status;
	} cases[] = {
		{"tutti run true", "give the number of ranks", 2},
		{"tutti run -n 2", "name the program", 2},
		{"tutti run -n", "needs a value", 2},
		{"tutti run -n 0 true", "from 1 to 1024, not '0'", 2},
		{"tutti run -n -1 true", "from 1 to 1024, not '-1'", 2},
		{"tutti run -n 1025 true", "from 1 to 1024, not '1025'", 2},
		{"tutti run -n two true", "from 1 to 1024, not 'two'", 2},
		{"tutti run -n 2 --keep true", "unknown option '--keep'", 2},
		{"tutti run -n 4 no-such-program", "'no-such-program': not found in PATH", 127},
		{"tutti run -n 4 ./absent", "'./absent': No such file", 127},
		{"touch text; tutti run -n 4 ./text", "'./text': Permission denied", 126},
		{"cp /bin/true here; tutti run -n 4 here", "try './here'", 127},
		{"ulimit -n 64; tutti run -n 100 true", "100 ranks: Too many open files", 1},
		{"tutti walk", "unknown command 'walk'", 2},
		{"tutti", "Usage: tutti COMMAND", 2},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct shell *shell = shell_run(cases[i].line, NULL);

		assert_status(shell, cases[i].status);
		cr_assert_eq(occurrences(shell->err, cases[i].message), 1, "%s", shell->err);
		cr_assert_str_empty(shell->out);
	}
}

Test(run_start, has_help_and_a_version)
{
	static const char *const cases[][2] = {
		{"tutti --help", "\n  run "},
		{"tutti --help", "\n  bench "},
		{"tutti run --help", "-k, --keep-going"},
		{"tutti help run", "Usage: tutti run"},
		{"tutti --version | grep -E '^tutti [0-9]+[.][0-9]+[.][0-9]+$'", "tutti"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct shell *shell = shell_run(cases[i][0], NULL);

		assert_status(shell, 0);
		assert_has(shell->out, cases[i][1]);
	}
}
