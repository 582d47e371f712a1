/* The trace file, as Python's JSON parser sees it. */
#include "tests/harness.h"
#include "tests/tools/run_shell.h"

#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "/tmp/tutti-trace-XXXXXX", directory[64];

static void make_folder(void)
{
	cr_assert(mkdtemp(folder));
	snprintf(directory, sizeof(directory), "%s/not yet/made", folder);
}

static void remove_folder(void)
{
	shell_run("rm -r \"$SCRIPT\"", folder);
	shell_clean();
}

TestSuite(trace, .init = make_folder, .fini = remove_folder, .timeout = 240);

static void trace_on(void)
{
	setenv("TUTTI_TRACE", directory, 1);
}

/* A line for each event, in order of time: phase, rank, name, status or text, and group. */
static const char *events(void)
{
	struct shell *shell = shell_run("PYTHONIOENCODING=utf-8 python3 '" TUTTI_SOURCE_DIR
					"/tests/coll/trace_events.py' \"$SCRIPT\"",
					directory);

	assert_status(shell, 0);
	return shell->out;
}

#define assert_count(text, part, want) \
	cr_assert_eq(occurrences(text, part), want, "%d times '%s' in:\n%.3000s", \
		     occurrences(text, part), part, text)

static void sum_once(tutti_group *world, const char *name)
{
	int32_t x = 1;

	CHECK_AWAIT(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM,
				    TUTTI_OPTIONS(.name = name)));
}

/* The receives end in the order of their calls, so they overlap without nesting. */
static void overlap(tutti_group *world)
{
	tutti_future *receives[70];
	char bytes[70];

	for (int i = 0; i < 70; i++)
		receives[i] = tutti_recv(world, bytes + i, 1, TUTTI_U8, this_rank(), 0, NULL);
	for (int i = 0; i < 70; i++) {
		CHECK_AWAIT(tutti_send(world, "x", 1, TUTTI_U8, this_rank(), 0, NULL));
		CHECK_AWAIT(receives[i]);
	}
	for (int i = 0; i < 500; i++)
		sum_once(world, NULL);
}

Test(trace, all_ranks_share_one_file_and_overlapping_work_gets_rows_of_its_own)
{
	RUN(4, overlap, .before = trace_on);

	const char *text = events();
	assert_count(text, "file tutti-", 1);
	assert_count(text, "'allreduce' ok 'world'\n", 4 * 500);
	assert_count(text, "X 3 'recv' ok 'world'\n", 70);
	assert_count(text, "M 2 'process_name' rank 2 (", 1);
	assert_count(text, "M 1 'thread_name' row", 71);
	assert_count(text, "\nB ", 0);
}

static void odd_names(tutti_group *world)
{
	char longest[TUTTI_NAME_MAX + 1] = "";
	tutti_group *group;

	memset(longest, '\x01', TUTTI_NAME_MAX);
	CHECK_AWAIT(tutti_group_create(world, (int[]){0}, 1, &group,
				       TUTTI_OPTIONS(.name = "\"}]\\\xff")));
	sum_once(group, "%n\n\xc3\xa9\xc3");
	sum_once(group, longest);
	CHECK_FAILS(tutti_broadcast(group, NULL, 0, TUTTI_U8, 5, NULL), TUTTI_INVALID, "");
}

Test(trace, names_stay_text_and_a_failure_has_its_message)
{
	RUN(1, odd_names, .before = trace_on);

	const char *text = events();
	assert_has(text, "X 0 '%n\\n\\xe9\\ufffd' ok '\"}]\\\\\\ufffd'\n");
	assert_count(text, "\\x01", TUTTI_NAME_MAX);
	assert_has(text, "X 0 'broadcast' invalid ");
	assert_has(text, "i 0 'invalid' broadcast #3 on group '\"}]\\\xef\xbf\xbd': root is 5");
}

static void all_die(tutti_group *world)
{
	char byte;

	for (int i = 0; i < 100; i++)
		sum_once(world, NULL);
	tutti_release(tutti_recv(world, &byte, 1, TUTTI_U8, this_rank(), 0,
				 TUTTI_OPTIONS(.name = "last words")));
	meet();
	kill_rank(this_rank());
}

Test(trace, nothing_is_lost_when_every_rank_is_killed)
{
	RUN(3, all_die, .before = trace_on);

	const char *text = events();
	assert_count(text, "'allreduce' ok", 3 * 100);
	assert_count(text, "'last words' pending", 3);
	assert_count(text, "\nB ", 3);
}

static void take_turns(tutti_group *world)
{
	for (int turn = 0; turn < 4; turn++) {
		if (turn % 2 == this_rank())
			CHECK_FAILS(tutti_recv(world, NULL, 0, TUTTI_U8, this_rank(), 0,
					       TUTTI_OPTIONS(.timeout_ms = 2)),
				    TUTTI_TIMEOUT, "");
		meet();
	}
}

Test(trace, two_runs_into_one_directory_have_a_file_each)
{
	RUN(2, take_turns, .before = trace_on);
	RUN(2, take_turns, .before = trace_on);

	const char *text = events();
	assert_count(text, "file tutti-", 2);
	for (const char *file = text; (file = strstr(file + 1, "\nfile "));)
		assert_count(file, "'recv' timeout", 4);
}

Test(trace, only_its_user_can_read_it)
{
	umask(0);
	RUN(2, take_turns, .before = trace_on);
	cr_assert_str_eq(shell_run("stat -c %a \"$SCRIPT\"/*", directory)->out, "600\n");
}

/* As on a host that booted a day earlier. It holds for the processes that are forked next. */
static bool shift_clock(void)
{
	int fd = unshare(CLONE_NEWTIME) ? -1 : open("/proc/self/timens_offsets", O_WRONLY);
	bool shifted = fd >= 0 && dprintf(fd, "monotonic 86400 0\n") > 0;

	close(fd);
	return shifted;
}

static void with_shifted_clock(void)
{
	int status = 0;

	if (this_rank() == 1) {
		CHECK(shift_clock());

		pid_t child = fork();
		if (child) {
			CHECK(waitpid(child, &status, 0) == child && status == 0);
			return;
		}
	}

	tutti_group *world = join_world();
	take_turns(world);
	CHECK_OK(tutti_finalize(world));
	if (this_rank() == 1)
		_exit(0);
}

static bool clocks_can_be_shifted(void)
{
	int status = 1;
	pid_t child = fork();

	if (child == 0)
		_exit(!shift_clock());
	return waitpid(child, &status, 0) == child && status == 0;
}

Test(trace, ranks_whose_clocks_count_from_different_moments_are_on_one_timeline)
{
	if (!clocks_can_be_shifted())
		cr_skip_test("a time namespace cannot be made here");
	RUN(2, .raw = with_shifted_clock, .before = trace_on, .modes = MODE_TCP);

	const char *at = events();
	for (int turn = 0; turn < 4; turn++) {
		at = strstr(at + 1, "\nX ");
		cr_assert(at && at[3] == '0' + turn % 2, "turn %d is out of order", turn);
	}
}

static void bad_directories(void)
{
	static const char *const cases[][2] = {{"/dev/null", "Not a directory"},
					       {"/dev/null/below", "Not a directory"},
					       {"/proc/trace", "/proc/trace"}};
	tutti_group *world;

	for (size_t i = 0; i < 3; i++) {
		/* No other rank comes, so this fails before the rendezvous or not at all. */
		CHECK_STATUS(
			tutti_init(TUTTI_CONFIG(.world_size = 2, .trace = cases[i][0]), &world),
			TUTTI_INVALID);
		CHECK_CONTAINS(tutti_last_error(), "TUTTI_TRACE is '");
		CHECK_CONTAINS(tutti_last_error(), cases[i][1]);
	}
	CHECK(tutti_init(TUTTI_CONFIG(.trace = "/proc"), &world) != TUTTI_OK && !world);
	CHECK_CONTAINS(tutti_last_error(), "'/proc");
}

Test(trace, a_bad_directory_fails_init)
{
	RUN(1, .raw = bad_directories, .before = trace_on);
}

static void outgrow(void)
{
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}), 0);
	capture_stderr();

	tutti_group *world = join_world();
	for (int i = 0; i < 2000; i++)
		sum_once(world, NULL);
	CHECK_OK(tutti_finalize(world));

	const char *warnings = captured_stderr();
	CHECK_CONTAINS(warnings, "warning: rank 0 stops tracing: File too large\n");
	CHECK_CONTAINS(warnings, " operations out of the trace\n");
	CHECK_EQ(occurrences(warnings, "\n"), 2);
}

Test(trace, a_full_file_stays_valid_and_the_job_goes_on)
{
	RUN(1, .raw = outgrow, .before = trace_on);
	cr_assert_gt(occurrences(events(), "'allreduce' ok"), 100);
}

static int open_trace(void)
{
	char pattern[80];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/*", directory);
	CHECK_EQ(glob(pattern, 0, NULL, &found), 0);

	int fd = open(found.gl_pathv[0], O_WRONLY);
	globfree(&found);
	return fd;
}

static void cut_off_closing(tutti_group *world)
{
	int fd = open_trace();

	sum_once(world, NULL);
	CHECK_EQ(ftruncate(fd, lseek(fd, -4, SEEK_END)), 0);
	close(fd);
}

Test(trace, finalize_mends_a_file_whose_growth_a_kill_has_cut_short)
{
	RUN(1, cut_off_closing, .before = trace_on);
	assert_count(events(), "'allreduce' ok", 1);
}

static void locked_out(void)
{
	tutti_group *world = join_world();
	int fd = open_trace();

	CHECK_EQ(flock(fd, LOCK_EX), 0);
	for (int i = 0; i < 1000; i++)
		sum_once(world, "during");
	close(fd);
	sum_once(world, "after");
	capture_stderr();
	CHECK_OK(tutti_finalize(world));
	CHECK_CONTAINS(captured_stderr(), "operations out of the trace");
}

Test(trace, a_rank_that_keeps_the_lock_costs_events_and_stops_nobody)
{
	RUN(1, .raw = locked_out, .before = trace_on);
	assert_count(events(), "'after' ok", 1);
}

static void long_run(tutti_group *world)
{
	sum_once(world, NULL);

	struct mallinfo2 before = mallinfo2();
	for (int i = 0; i < 10000; i++)
		sum_once(world, NULL);
	CHECK_EQ(mallinfo2().uordblks + mallinfo2().hblkhd, before.uordblks + before.hblkhd);
}

Test(trace, a_long_run_takes_no_more_memory)
{
	RUN(1, long_run, .before = trace_on, .modes = MODE_CALLER);
	assert_count(events(), "'allreduce' ok", 10001);
}

/* More operations than the ring holds, with more names than there are templates. */
static void burst(tutti_group *world)
{
	char name[16];

	for (int i = 0; i < 40000; i++) {
		snprintf(name, sizeof(name), "step %d", i < 3000 ? i % 1000 : 7);
		sum_once(world, name);
	}
}

Test(trace, a_burst_keeps_every_operation_and_its_name)
{
	RUN(1, burst, .before = trace_on, .modes = MODE_CALLER);

	struct shell *shell =
		shell_run("cd \"$SCRIPT\" && grep -c '\"X\".*allreduce #[0-9]* .step 7. ' * && "
			  "grep -c '\"X\".*allreduce #[123]000 .step 999. ' * && grep -c '\"X\"' *",
			  directory);
	cr_assert_str_eq(shell->out, "37003\n3\n40000\n");
}
