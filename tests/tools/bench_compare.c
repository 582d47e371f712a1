/* bench/compare.py, against stand-ins for Tutti and the MPIs whose times are known. */
#include "tests/tools/run_shell.h"

#include <stdio.h>

TestSuite(bench_compare, .timeout = 120, .fini = shell_clean);

/* Every program under one script. The file NAME.times has that program's microseconds at 8 and at
 * 64 bytes, or else the command that it runs in place of measuring. */
static const char stand_in[] =
	"#!/bin/sh\n"
	"name=${0##*/}; for last; do :; done\n"
	"case $name$1 in *--version) echo 1.2.3; exit;; mpicc*) : >\"$last\"; exit;; esac\n"
	"echo $name >>order; read -r a b <$name.times\n"
	"case $a in [a-z]*) eval \"$a $b\";; esac\n"
	"row='{\"collective\": \"allreduce\", \"bytes\": %s, \"time_us\": %s}'\n"
	"printf \"{\\\"ranks\\\": 2, \\\"results\\\": [$row, $row]}\" 8 $a 64 $b >\"$last\"\n";

/* `changes` are shell commands, run once the stand-ins are in place. */
static struct shell *compare(const char *changes, const char *arguments)
{
	char line[2048];

	snprintf(line, sizeof(line),
		 "python=$(python3 -c 'import sys; print(sys.executable)')\n"
		 "for name in tutti mpicc.openmpi mpirun.openmpi mpicc.mpich mpiexec.mpich; do\n"
		 "  printf %%s \"$SCRIPT\" >$name; chmod +x $name\n"
		 "done\n"
		 "echo 1 8 >tutti.times; echo 8 9 >mpirun.openmpi.times\n"
		 "echo 20 4 >mpiexec.mpich.times; %s\n"
		 "PATH=$PWD \"$python\" -B '%s/bench/compare.py' --build . %s",
		 changes, TUTTI_SOURCE_DIR, arguments);
	return shell_run(line, stand_in);
}

Test(bench_compare, ratios_are_against_the_faster_peer_at_each_size)
{
	struct shell *shell = compare("", "SHM --markdown out.md --json out.json && "
					  "cat out.md && python3 -m json.tool out.json");

	assert_status(shell, 0);
	assert_has(shell->out, "geometric mean 2.00 (floor 1.30 met");
	assert_has(shell->out, "worst, at 64 B, 0.50 (floor 0.80 MISSED");
	assert_has(shell->out, "| 64 B | 8.00  ±0% | 9.00  ±0% | 4.00  ±0% | 0.50 |");
	assert_has(shell->out, "\"ratio\": 8.0");
}

Test(bench_compare, check_fails_only_on_a_missed_floor)
{
	struct shell *shell = compare("", "shm --rounds 1 --check");

	assert_status(shell, 1);
	assert_has(shell->out, "Floors missed: shm");
	shell = compare("echo 1 4 >tutti.times", "shm --rounds 1 --check");
	assert_status(shell, 0);
}

Test(bench_compare, libraries_take_turns_at_going_first)
{
	struct shell *shell = compare("", "tcp --rounds 2 >/dev/null; xargs <order");

	cr_assert_str_eq(shell->out,
			 "tutti mpirun.openmpi mpiexec.mpich mpirun.openmpi mpiexec.mpich tutti\n");
}

Test(bench_compare, a_peer_that_is_missing_fails_or_hangs_is_reported)
{
	static const char *const cases[][2] = {
		{"rm mpicc.mpich", "INCOMPLETE: MPICH: mpicc.mpich is not installed"},
		{"echo exit 7 >mpiexec.mpich.times", "mpiexec.mpich exited with status 7"},
		{"echo exit 0 >mpiexec.mpich.times", "MPICH, from round 1: it left no readable"},
		{"echo exec /bin/sleep 600 >mpiexec.mpich.times", "at the time limit of 5 s"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct shell *shell = compare(cases[i][0], "shm --limit 5");

		assert_status(shell, 1);
		assert_has(shell->out, cases[i][1]);
		assert_has(shell->out, "worst, at 64 B, 1.12"); /* against the peer that is left */
	}
}

Test(bench_compare, an_unknown_suite_is_refused_with_the_known_ones)
{
	struct shell *shell = compare("", "shn");

	assert_status(shell, 2);
	assert_has(shell->err, "no suite is called 'shn'; there are shm, tcp,");
}
