/* `tutti bench` as a user runs it. Nothing here depends on how fast anything is. */
#include "tests/tools/run_shell.h"

#include <stdio.h>
#include <tutti/tutti.h>

TestSuite(bench, .timeout = 300, .fini = shell_clean);

enum {
	COLLECTIVES = 21,
	LINE_BYTES = 512
};

/* Runs a line that prints JSON, and checks that it has so many rows, all of them right. */
static void assert_right(const char *line, int rows)
{
	struct shell *shell = shell_run(line, NULL);

	cr_assert(shell->status == 0, "%s: status %d\n%s%s", line, shell->status, shell->err,
		  shell->out);
	cr_assert_eq(occurrences(shell->out, "\"wrong\": 0,"), rows, "%s:\n%s", line, shell->out);
	cr_assert_str_empty(shell->err);
}

/* `script` is Python, with the JSON as `report` and its results as `rows`. */
static void assert_json(const char *options, const char *script)
{
	char line[LINE_BYTES];

	snprintf(line, sizeof(line),
		 "tutti bench %s --json out.json && python3 -c \"import json; from math import *\n"
		 "report = json.load(open('out.json')); rows = report['results']\n$SCRIPT\"",
		 options);

	struct shell *shell = shell_run(line, script);
	assert_status(shell, 0);
}

Test(bench, alone_it_is_a_world_of_one)
{
	assert_right("tutti bench -c all -s 5000 -i 1 -j -", COLLECTIVES);
}

Test(bench, memory_leaves_out_the_buffers_and_start_measures_nothing)
{
	assert_json("-n 2 -m memory -s 1M,64M -i 1",
		    "small, large = (row['extra_mib'] for row in rows)\n"
		    "assert small > 0 and abs(large - small) < 64, rows");
	assert_json("-n 3 -m start", "assert report['ranks'] == 3 and not rows");
}

Test(bench, under_a_launcher_only_rank_0_prints_the_table)
{
	struct shell *shell = shell_run("tutti run -n 2 tutti bench -b 8 -e 4k -f 8 -t 1ms", NULL);

	assert_status(shell, 0);
	cr_assert_eq(occurrences(shell->out, "# tutti allreduce, 2 ranks, f32 sum\n"), 1);
	cr_assert_eq(occurrences(shell->out, " 0\n"), 4, "%s", shell->out);
	assert_has(shell->out, "busbw (GB/s)");
	assert_has(shell->out, " 4096          1024 ");
}

Test(bench, every_collective_is_right_at_odd_sizes_on_both_transports)
{
	assert_right("TUTTI_TRANSPORT=shm tutti bench -n 3 -c all -r 2 -s 0,1300,300004 -i 1 -j -",
		     3 * COLLECTIVES - 2); /* a barrier has one size */
	assert_right("TUTTI_TRANSPORT=tcp tutti bench -n 3 -c all -r 1 -s 70004 -i 1 -j -",
		     COLLECTIVES);
}

Test(bench, every_collective_is_right_in_place_in_flight_and_on_tutti_alloc_memory)
{
	assert_right("tutti bench -n 3 -c all -r 1 -s 70004 -i 1 --in-place -j -", COLLECTIVES);
	assert_right("tutti bench -n 2 -c all -s 300004 --parts 3 -i 1 --alloc -j -", COLLECTIVES);
	assert_right("tutti bench -n 2 -c all -s 5000 -i 1 --in-flight 5 -j -", COLLECTIVES - 2);
}

Test(bench, it_knows_the_result_of_every_type_and_reduction)
{
	static const char *const pairs[] = {
		"f16 -o avg", "bf16 -o avg",    "bf16 -o sum", "f32 -o avg",
		"f64 -o min", "f16 -o max",     "i8 -o sum",   "u8 -o product",
		"i16 -o avg", "u16 -o band",    "i32 -o bor",  "u32 -o bxor",
		"i64 -o max", "u64 -o product", "bool -o sum", "bool -o min",
	};
	char line[LINE_BYTES];

	for (size_t i = 0; i < sizeof(pairs) / sizeof(*pairs); i++) {
		snprintf(line, sizeof(line), "tutti bench -n 7 -s 9000 -i 1 -j - -d %s", pairs[i]);
		assert_right(line, 1);
	}
}

Test(bench, every_algorithm_of_allreduce_can_be_forced)
{
	const char *name;
	char line[LINE_BYTES];

	cr_assert(tutti_algorithm_name(TUTTI_KIND_ALLREDUCE, 0));
	for (size_t i = 0; (name = tutti_algorithm_name(TUTTI_KIND_ALLREDUCE, i)); i++) {
		snprintf(line, sizeof(line), "tutti bench -n 3 -s 5004 -i 1 -j - -a ' %s '", name);
		assert_right(line, 1);
	}
}

/* Each rank takes itself for the root, and so gets its peer's data where it expects its own. */
Test(bench, wrong_results_are_counted_and_fail_the_run)
{
	struct shell *shell = shell_run("tutti run -n 2 sh -c \"$SCRIPT\"",
					"exec tutti bench -c ping-pong -r $RANK -s 4000 -i 1");

	assert_status(shell, 1);
	assert_has(shell->out, " 6000\n"); /* 2 ranks, 3 iterations with the warm-up, 1,000 each */
	assert_has(shell->err, "6000 elements were wrong");
}

Test(bench, json_has_the_sizes_counts_and_bandwidths_of_nccl_tests)
{
	assert_json(
		"-n 4 -c ' AllGather , allreduce' -d F64 -s '1000, 2 KiB' -i 3",
		"assert (report['ranks'], report['type']) == (4, 'f64')\n"
		"assert [(r['bytes'], r['count']) for r in rows] == "
		"[(1000, 125), (2048, 256), (992, 31), (2048, 64)]\n"
		"for r, factor in zip(rows, [1.5, 1.5, 0.75, 0.75]):\n"
		"  assert r['iterations'] == 3 and r['low_us'] <= r['time_us'] <= r['high_us']\n"
		"  assert isclose(r['algbw_gbps'], r['bytes'] / r['time_us'] / 1e3, rel_tol=.01)\n"
		"  assert isclose(r['busbw_gbps'], r['algbw_gbps'] * factor, rel_tol=.01)\n");
}

Test(bench, overlap_and_idle_report_their_shares)
{
	assert_json("-n 2 -m overlap -i 1",
		    "[r] = rows; assert r['bytes'] == 16 << 20 and r['post_us'] > 0\n"
		    "assert isclose(r['wait_share'], r['wait_us'] / r['time_us'], rel_tol=.01)\n");
	assert_json("-n 2 -m idle -t 20ms",
		    "[r] = rows; assert r['bytes'] == 8 and r['cpu_share'] > 0");
}

Test(bench, help_names_every_collective_that_it_accepts)
{
	struct shell *shell =
		shell_run("tutti bench --help >help && tutti bench -c all -s 8 -i 1 >table && "
			  "for c in $(sed -n 's/^# tutti \\([a-z_]*\\),.*/\\1/p' table); do "
			  "grep -qw $c help && echo named; done",
			  NULL);

	cr_assert_eq(occurrences(shell->out, "named"), COLLECTIVES);
}

Test(bench, bad_requests_are_refused_with_their_cause)
{
	static const struct {
		const char *options;
		int status;
		const char *cause;
	} cases[] = {
		{"-c allreduce,alreduce", 2, "one of allreduce, reduce,"},
		{"-s 8,,16", 2, "--sizes must be a whole number of bytes"},
		{"-s $(seq -s, 257)", 2, "at most 256 sizes"},
		{"-s $(seq -s '' 99)", 2, "an item of over 127 bytes"},
		{"-s 8 -e 16", 2, "either --sizes or"},
		{"-b 1M -e 1K", 2, "is above --max"},
		{"-t 5min", 2, "--time must be from 1ms to 300s"},
		{"-t nan", 2, "--time must be"},
		{"-o bxor", 2, "bxor needs an integer --type, not f32"},
		{"-a magic", 2, "allreduce has no algorithm 'magic'; it has "},
		{"-c ping_pong --in-flight 2", 2, "one call in flight"},
		{"-n 1025", 2, "tutti bench: -n (--ranks) must be a whole number from 0 to 1024"},
		{"-n 2 -r 2", 2, "the ranks are 0 to 1"},
		{"-r 1", 1, "the ranks are 0 to 0"},
		{"-m idle", 1, "needs a peer"},
		{"-s 1T --in-flight 100000", 1, "the host has"},
		{"-n 2 -s 8 -j missing/out.json", 1, "cannot write 'missing/out.json'"},
		{"-s 8 -i 1 -j /dev/full", 1, "cannot write the results"},
	};
	char line[LINE_BYTES];

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		snprintf(line, sizeof(line), "tutti bench %s", cases[i].options);

		struct shell *shell = shell_run(line, NULL);
		assert_has(shell->err, cases[i].cause);
		assert_status(shell, cases[i].status);
	}
}
