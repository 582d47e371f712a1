/* bench/compare.py, against stand-ins for Tutti and the MPIs whose times are known. */
#include "tests/tools/run_shell.h"

#include <stdio.h>

TestSuite(bench_compare, .timeout = 120, .fini = shell_clean);

/* Every program under one script. The file NAME.times has that program's microseconds at 8 and at
 * 64 bytes, or else the command that it runs in place of measuring. */
static const char stand_in[] =
	"#!/bin/sh\n"
	"name=${0##*/}; for last; do :; done\n"
	"case $name$1 in *--version) echo 1.2.3; exit;; *cc*) : >\"$last\"; exit;; esac\n"
	"case $4 in *-bare) name=bare;; esac\n"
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
		 "for name in tutti cc mpicc.openmpi mpirun.openmpi mpicc.mpich mpiexec.mpich; do\n"
		 "  printf %%s \"$SCRIPT\" >$name; chmod +x $name\n"
		 "done\n"
		 "echo 1 8 >tutti.times; echo 1 1 >bare.times; echo 8 9 >mpirun.openmpi.times\n"
		 "echo 20 4 >mpiexec.mpich.times; %s\n"
		 "TORCH_PYTHON= PATH=$PWD \"$python\" -B '%s/bench/compare.py' --build . %s",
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
	assert_has(shell->out, "| 64 B | 8.00 | 9.00 | 4.00 | 1.00 | 0.50 |"); /* not 1 / 8 */
	assert_has(shell->out, "| shm | allreduce | worst, at 64 B | 0.50 | 1.20 | MISSED |");
	assert_has(shell->out, "MPICH 5 is left out: it comes from conda-forge, and micromamba is");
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
	struct shell *shell =
		compare("", "tcp --rounds 2 --peers openmpi,mpich >/dev/null; xargs <order");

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
	assert_has(shell->err, "no suite is called 'shn'; there are shm, intel, tcp,");
}

#define PYTHON "PYTHONPATH='" TUTTI_SOURCE_DIR "/bench' python3 -B -c \"$SCRIPT\""

static void assert_python(const char *script)
{
	const struct shell *shell = shell_run(PYTHON, script);

	assert_status(shell, 0);
}

Test(bench_compare, a_state_of_the_cores_counts_only_if_every_peer_has_met_it)
{
	assert_python(
		"from points import Point\n"
		"def row(pooled, **states):\n"
		"    met = {name: dict(iterations=9, time_us=us) for name, us in states.items()}\n"
		"    return dict(probes=True, time_us=pooled, **met)\n"
		"def ratio(*peers):\n"
		"    point = Point('allreduce', 8)\n"
		"    rows = dict(zip('AB', peers), Tutti=row(1, near=1, far=4))\n"
		"    point.add(rows, 'time_us')\n"
		"    return round(point.ratio('Tutti'), 6)\n"
		"assert ratio(row(9, near=8, far=8)) == 4\n"
		"assert ratio(row(9, near=8, far=8), row(6, far=6)) == 1.5\n"
		"assert ratio(row(3, near=3), row(6, far=6)) == 3\n"
		"assert ratio(row(9, far=8), dict(time_us=2)) == 0.5\n");
}

Test(bench_compare, jobs_alternate_within_a_size_and_start_the_next_together)
{
	assert_python("import sys, turns\n"
		      "rank = '''import json, socket, sys\n"
		      "_, name, pauses, _, path, _, results = sys.argv\n"
		      "line = socket.socket(socket.AF_UNIX); line.connect(path)\n"
		      "for pause in pauses:\n"
		      "    line.send(pause.encode()); line.recv(1)\n"
		      "    with open('order', 'a') as order: order.write(name)\n"
		      "json.dump(dict(ranks=1, results=[name]), open(results, 'w'))'''\n"
		      "jobs = [turns.Job(1, [sys.executable, '-c', rank, *words], {})\n"
		      "        for words in (['a', 'ctttctc'], ['b', 'ctcttc'])]\n"
		      "assert turns.by_turns(jobs, 100) == [['a'], ['b']]\n"
		      "order = open('order').read()\n"
		      "assert order == 'ababaa' 'ababb' 'ab', order\n");
}

Test(bench_compare, the_real_programs_take_turns_and_their_rows_make_a_chart)
{
	struct shell *shell = shell_run(
		"ln -s \"$(command -v tutti)\" .; python3 -B '" TUTTI_SOURCE_DIR
		"/bench/compare.py' "
		"--build . shm tcp memory-shm --peers bare --sizes 8,5004,140004,300004 --time 2ms "
		"--near 1 --json out.json && " PYTHON,
		"import json, chart, report, suites, xml.dom.minidom\n"
		"runs = json.load(open('out.json'))['suites'][0]['runs']\n"
		"own, bare = (run['results'] for run in runs)\n"
		"assert all(row['far']['iterations'] == row['iterations'] for row in own + bare)\n"
		"outcome = report.Outcome(suites.SUITES[0], ['Tutti', 'MPICH'])\n"
		"outcome.add({'Tutti': own, 'MPICH': bare})\n"
		"svg = xml.dom.minidom.parseString(chart.chart([outcome], 'a <host> & more'))\n"
		"curve = svg.getElementsByTagName('polyline')[-1].getAttribute('points')\n"
		"assert len(curve.split()) == 4\n");

	assert_status(shell, 0);
	cr_assert_eq(occurrences(shell->out, "  300,004 B"), 3, "%s", shell->out);
	assert_has(shell->out, "allreduce: growth ");
}
