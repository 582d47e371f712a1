/* What `tutti doctor` says of a job. It is only ever given the pid of a job of the test's own, or
 * run in a network namespace of the test's own. */
#include "tests/net/hosts.h"
#include "tests/tools/doctor_visit.h"
#include "tests/tools/run_shell.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(doctor, .fini = shell_clean, .timeout = 240);

enum {
	SEEN,
	JOINED
};

static tutti_future *sum(tutti_group *group)
{
	static int32_t x;

	return tutti_allreduce(group, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL);
}

static tutti_future *receive(tutti_group *group, int from)
{
	return tutti_recv(group, NULL, 0, TUTTI_U8, from, 7, NULL);
}

static void send_to(tutti_group *group, int to)
{
	CHECK_AWAIT(tutti_send(group, NULL, 0, TUTTI_U8, to, 7, NULL));
}

static void names_one_rank(const char *report)
{
	CHECK_THAT(!strstr(report, "also waiting") && !strstr(report, "circle"), "%s", report);
}

/* Checks the verdict and the exit status, and that the report is valid JSON. */
static const char *check_verdict(const char *max_wait, const char *verdict, int exit_status)
{
	char pid[16], member[32];
	int status;

	snprintf(pid, sizeof(pid), "%d", getpid());
	snprintf(member, sizeof(member), "\"verdict\":\"%s\"", verdict);

	const char *report = doctor_run(
		(const char *const[]){"--json", "--dump", max_wait, LONG_TIMEOUT, pid, NULL},
		&status);
	CHECK_CONTAINS(report, member);
	CHECK_CONTAINS(report, exit_status ? "\"healthy\":false}\n" : "\"healthy\":true}\n");
	CHECK_EQ(status, exit_status);
	check_json(report);
	return report;
}

static void one_is_late(tutti_group *world)
{
	CHECK_AWAIT(sum(world));
	if (this_rank() == 3)
		gate_wait(SEEN, 1);

	tutti_future *second = sum(world);
	if (this_rank() == 0) {
		names_one_rank(AWAIT_REPORT(
			LONG_TIMEOUT, "Job *: 4 ranks, 4 on this host",
			"  rank 0 (*) has work pending, and no thread blocked",
			"  rank 1 (*) is blocked in a wait", "  rank 2 (*) is blocked in a wait",
			"allreduce #2 on group 'world' (1 i32, sum) has been pending for *, and "
			"waits "
			"for rank 3 (*), which has not called it",
			"last to end: allreduce #1 on group 'world' (1 i32, sum)*: ok",
			"The others are waiting for rank 3 (*, pid *), which has no operation "
			"pending"));
		gate_open(SEEN);
	}
	CHECK_AWAIT(second);
}

Test(doctor, names_the_rank_that_has_not_called)
{
	RUN(4, one_is_late, .modes = BOTH_TRANSPORTS | BOTH_LOOPS);
}

static void one_does_not_vote(tutti_group *world)
{
	bool flag = true;

	if (this_rank() == 3)
		names_one_rank(AWAIT_REPORT(
			LONG_TIMEOUT, "rank 0 (*) is blocked", "rank 1 (*) is blocked",
			"rank 2 (*) is blocked",
			"agree on group 'world' * for rank 3 (*), which has not called it",
			"The others are waiting for rank 3 (", "The job counts as healthy"));
	if (this_rank() == 3) {
		CHECK(report_has(check_verdict("-w60", "waiting", 0),
				 "{\"rank\":3,*\"state\":\"outside\",\"holds_up\":true"));
		check_verdict("-w0", "stalled", 3);
	}
	CHECK_AWAIT(tutti_agree(world, &flag, NULL));
}

Test(doctor, names_the_rank_that_holds_up_an_agreement)
{
	RUN(4, one_does_not_vote);
}

static void one_is_stopped(tutti_group *world)
{
	char pid[16];

	if (this_rank() == 2)
		stop_rank(2);

	tutti_future *future = sum(world);
	if (this_rank() == 0) {
		wait_until_stopped(2);
		names_one_rank(AWAIT_REPORT(
			LONG_TIMEOUT, "rank 1 (*) is blocked",
			"waits for rank 2 (*), which has not called it, or does not answer",
			"The others are waiting for rank 2 (*), which is stopped"));

		/* Far longer than the job may take: a stopped rank is not waited for. */
		snprintf(pid, sizeof(pid), "%d", getpid());
		doctor_says((const char *const[]){"-t", "600000", pid, NULL});
		check_verdict("-w60", "stopped", 3);
		continue_rank(2);
	}
	CHECK_AWAIT(future);
}

Test(doctor, names_a_stopped_rank)
{
	RUN(3, one_is_stopped);
}

static void one_is_away(tutti_group *world)
{
	if (this_rank() == 0)
		names_one_rank(AWAIT_REPORT(NULL, "rank 1 (*) is blocked", "rank 2 (*) is blocked",
					    "The others are waiting for rank 0 (*), which does "
					    "not answer: with TUTTI_PROGRESS=caller"));
	CHECK_AWAIT(sum(world));
}

Test(doctor, names_a_rank_without_a_progress_thread_that_is_outside_the_library)
{
	RUN(3, one_is_away, .modes = MODE_CALLER);
}

/* Rank 1 is in the world's collective, 2 in a subgroup's, and 3 in a recv from rank 0. */
static void chain(tutti_group *world)
{
	tutti_group *pair;

	CHECK_AWAIT(
		tutti_group_create(world, (int[]){3, 2}, 2, &pair, TUTTI_OPTIONS(.name = "pair")));

	tutti_future *last = this_rank() == 0 ? NULL : sum(world);
	if (this_rank() == 0) {
		names_one_rank(AWAIT_REPORT(
			LONG_TIMEOUT, "rank 1 (*) is blocked", "rank 2 (*) is blocked",
			"rank 3 (*) is blocked",
			"barrier #1 on group 'pair' * for rank 0 (world rank 3, *), which has not",
			"recv from rank 0 with tag 7 * for rank 0 (*), which has not sent it",
			"The others are waiting for rank 0 ("));
		send_to(world, 3);
		last = sum(world);
	}
	if (this_rank() == 3)
		CHECK_AWAIT(receive(world, 0));
	if (pair)
		CHECK_AWAIT(tutti_barrier(pair, NULL));
	CHECK_AWAIT(last);
}

Test(doctor, follows_waits_through_subgroups_and_receives)
{
	RUN(4, chain);
}

static void *watch_deadlock(void *world)
{
	const char *report =
		AWAIT_REPORT(LONG_TIMEOUT, "rank 2 (*) is blocked",
			     "The waits go in a circle, through rank 0, rank 1: a deadlock");

	CHECK_THAT(!strstr(report, "others are waiting"), "%s", report);
	check_verdict("-w60", "deadlock", 3);
	send_to(world, 1);
	return NULL;
}

static void deadlock(tutti_group *world)
{
	pthread_t watcher;

	if (this_rank() == 0) {
		CHECK_EQ(pthread_create(&watcher, NULL, watch_deadlock, world), 0);
		CHECK_AWAIT(receive(world, 1));
		pthread_join(watcher, NULL);
	} else if (this_rank() == 1) {
		CHECK_AWAIT(receive(world, 0));
		send_to(world, 0);
	}
	CHECK_AWAIT(sum(world));
}

Test(doctor, finds_a_deadlock_and_leaves_out_those_who_only_wait_for_it)
{
	RUN(3, deadlock);
}

static void preposted_receives(tutti_group *world)
{
	for (int i = 0; i < 30; i++)
		tutti_release(receive(world, (this_rank() + 1) % 3));
	if (this_rank() == 0)
		AWAIT_REPORT(
			LONG_TIMEOUT, "rank 1 (*) is blocked", "rank 2 (*) is blocked",
			"allreduce #1 * waits for rank 0",
			"The others are waiting for rank 0 (*), which has work pending, and no");
	CHECK_AWAIT(sum(world));
}

Test(doctor, is_not_misled_by_receives_that_are_always_pending)
{
	RUN(3, preposted_receives);
}

/* Rank 0 is a front end without requests, for which rank 1 and rank 2 wait. */
static void serves(tutti_group *world)
{
	if (this_rank() == 0) {
		const char *report = AWAIT_REPORT(LONG_TIMEOUT, "rank 1 (*) is blocked",
						  "rank 2 (*) is blocked", "it waits for work");

		CHECK_THAT(!strstr(report, "stuck"), "%s", report);
		check_verdict("-w0", "idle", 0);
		send_to(world, 1);
	} else if (this_rank() == 1) {
		CHECK_AWAIT(receive(world, 0));
	}
	CHECK_AWAIT(tutti_broadcast(world, &(int32_t){0}, 1, TUTTI_I32, 0, NULL));
}

Test(doctor, calls_a_server_healthy_whose_ranks_only_wait_to_receive)
{
	RUN(3, serves);
}

static void *watch_loop(void *promise)
{
	const char *report = AWAIT_REPORT(LONG_TIMEOUT, "rank 1 (*) is blocked",
					  "waiting for rank 0 (*), which is in its event loop");

	CHECK_THAT(!strstr(report, "circle"), "%s", report);
	check_verdict("-w0", "idle", 0);
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	return NULL;
}

static void serves_in_a_loop(tutti_group *world)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	pthread_t watcher;

	if (this_rank() == 0) {
		struct pollfd ready = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};
		tutti_future *request = tutti_promise(world);

		tutti_release(receive(world, 1));
		CHECK_EQ(pthread_create(&watcher, NULL, watch_loop, request), 0);
		while (tutti_test(request) == TUTTI_PENDING)
			if (poll(&ready, 1, -1) > 0)
				tutti_runtime_dispatch(runtime);
		pthread_join(watcher, NULL);
		tutti_release(request);
		if (in_mode(MODE_THREAD)) /* which answers, though the loop no longer does */
			check_verdict("-w0", "stalled", 3);
	}
	CHECK_AWAIT(sum(world));
}

Test(doctor, calls_a_server_healthy_while_its_event_loop_responds)
{
	RUN(2, serves_in_a_loop, .modes = BOTH_PROGRESS);
}

static void *watch_promise(void *promise)
{
	AWAIT_REPORT(LONG_TIMEOUT, "rank 0 (*) has no operation pending, and waits for a promise");
	CHECK_OK(tutti_complete(promise, TUTTI_OK, NULL));
	return NULL;
}

static void waits_for_promise(tutti_group *world)
{
	tutti_future *promise = tutti_promise(world);
	pthread_t watcher;

	CHECK_EQ(pthread_create(&watcher, NULL, watch_promise, promise), 0);
	CHECK_OK(tutti_wait(promise, TUTTI_FOREVER));
	pthread_join(watcher, NULL);
	tutti_release(promise);
}

Test(doctor, does_not_place_a_rank_that_waits_for_a_promise_outside_the_library)
{
	RUN(1, waits_for_promise, .modes = BOTH_PROGRESS);
}

static void after_a_loss(tutti_group *world)
{
	meet();
	if (this_rank() == 1)
		kill_rank(1);
	CHECK_FAILS(sum(world), TUTTI_PEER_LOST, "");
	wait_until_gone(1);
	AWAIT_REPORT(LONG_TIMEOUT, "2 ranks, 1 on this host", "rank 1 (*) is lost",
		     "last to end: allreduce #1 *: peer lost");
	CHECK_CONTAINS(check_verdict("-w0", "ok", 0), "\"state\":\"lost\"");
}

Test(doctor, shows_a_lost_rank)
{
	RUN(2, after_a_loss);
}

static tutti_group *recover_to(tutti_group *group, int size)
{
	do {
		CHECK_AWAIT(tutti_group_changed(group));
		CHECK_AWAIT(tutti_group_recover(group, &group, NULL));
	} while (tutti_size(group) != size);
	return group;
}

/* Process 1, which is then rank 0, looks on while process 3, which is rank 2, is late, is stopped,
 * and is evicted. */
static void watch_newcomer(tutti_group *group, const pid_t *newcomer)
{
	tutti_future *pending = sum(group);
	char named[96], pid[16];
	int status;

	snprintf(pid, sizeof(pid), "%d", *newcomer);
	snprintf(named, sizeof(named), "are waiting for rank 2 (*, pid %s), which has no", pid);
	CHECK(!strstr(AWAIT_REPORT(LONG_TIMEOUT, "3 ranks, 3 on this host", "rank 1 (*) is blocked",
				   named),
		      "lost"));
	stop_rank(3);
	AWAIT_REPORT(LONG_TIMEOUT, "The others are waiting for rank 2 (*), which is stopped");
	CHECK_OK(tutti_group_evict(group, 2, NULL));
	CHECK(tutti_await(pending) != TUTTI_OK);
	recover_to(group, 2);
	AWAIT_REPORT(LONG_TIMEOUT, "2 ranks, 2 on this host", "rank 1 (*) has no operation",
		     "a process outside the group (*) is stopped");
	check_verdict("-w0", "ok", 0);
	continue_rank(3);
	AWAIT_REPORT(LONG_TIMEOUT, "2 ranks, 2 on this host",
		     "a process outside the group (*) is out of the job");
	CHECK_CONTAINS(doctor_run((const char *const[]){LONG_TIMEOUT, pid, NULL}, &status),
		       "unhealthy");
	CHECK_EQ(status, 3);
	gate_open(SEEN);
}

static void replaces_rank_0(void)
{
	pid_t *newcomer = job_scratch();
	tutti_group *world;

	if (this_rank() == 3) {
		*newcomer = getpid();
		wait_until_gone(0);
	}
	CHECK_OK(tutti_init(
		TUTTI_CONFIG(.rank = this_rank() % 3, .world_size = 3, .elastic = TUTTI_ELASTIC_ON),
		&world));
	if (this_rank() < 3) {
		gate_open(JOINED);
		gate_wait(JOINED, 3);
	}
	if (this_rank() == 0)
		kill_rank(0);
	if (this_rank() == 1)
		watch_newcomer(recover_to(world, 3), newcomer);
	if (this_rank() == 2) {
		tutti_group *group = recover_to(world, 3);

		CHECK(tutti_await(sum(group)) != TUTTI_OK);
		recover_to(group, 2);
	}
	gate_wait(SEEN, 1);
	tutti_finalize(world);
}

Test(doctor, numbers_the_ranks_of_an_elastic_job_as_its_newest_group_does)
{
	RUN(4, .raw = replaces_rank_0);
}

static void alone(tutti_group *world)
{
	tutti_future *any = receive(world, TUTTI_ANY_SOURCE);

	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.name = "\033[2J\nwait 0 1")));
	AWAIT_REPORT("--dump", "1 rank, 1 on this host", "recv from any rank with tag 7",
		     "Ended, newest first:", "barrier #1 '[?][[]2J[?]wait 0 1'",
		     "Work is pending, and no rank in particular");
	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.name = "\"\\\xc3\xa9\xff\xed\xa0\x80")));
	CHECK_CONTAINS(check_verdict("-w0", "ok", 0), "'\\\"\\\\\xc3\xa9\\ufffd\\ufffd");
	tutti_release(any);
}

Test(doctor, dumps_a_world_of_one)
{
	RUN(1, alone);
}

static int hosts[2];

static void enter_host(void)
{
	CHECK(host_enter(hosts[this_rank() / 2]));
}

static void late_elsewhere(tutti_group *world)
{
	CHECK_AWAIT(sum(world));
	if (this_rank() == 3)
		gate_wait(SEEN, 1);

	tutti_future *second = sum(world);
	if (this_rank() == 0) {
		names_one_rank(AWAIT_REPORT(
			LONG_TIMEOUT, "4 ranks, 2 on this host", "rank 1 (*) is blocked",
			"rank 2 (*) is on another host, and answers", "on group 'world': 2",
			"on group 'world': 1",
			"The others are waiting for rank 3 (*), which is on another host"));
		gate_open(SEEN);
	}
	CHECK_AWAIT(second);
}

Test(doctor, sees_ranks_on_other_hosts)
{
	hosts_new_pair(hosts);
	RUN(4, late_elsewhere, .before = enter_host, .master_addr = "10.1.0.1");
}

static void two_jobs(tutti_group *world)
{
	tutti_group *other;

	if (this_rank() == 0) {
		CHECK_OK(tutti_init(TUTTI_CONFIG(.world_size = 1), &other));

		const char *report = doctor_says((const char *const[]){LONG_TIMEOUT, NULL});
		CHECK_CONTAINS(report, "2 ranks, 2 on this host");
		CHECK_CONTAINS(report, "1 rank, 1 on this host");
		CHECK_EQ(occurrences(report, "No rank that answers is waiting for another.\n"), 2);
		CHECK_OK(tutti_finalize(other));
	}
	meet();
	if (this_rank() == 1)
		CHECK_EQ(occurrences(doctor_says((const char *const[]){NULL}), "Job "), 1);
	meet();
	(void)world;
}

Test(doctor, finds_every_job_without_a_pid)
{
	host_new();
	setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* the doctor loads MPI and NCCL */
	RUN(2, two_jobs);
	assert_has(shell_run("tutti doctor", NULL)->out, "No job of yours is running");

	struct shell *shell = shell_run("tutti doctor --json", NULL);
	assert_has(shell->out, "\"topic\":\"loop\"");
	assert_has(shell->out, "\"jobs\":[],\"healthy\":true}");
	check_json(shell->out);
	shell = shell_run("tutti run -n 2 tutti doctor --json", NULL);
	assert_has(shell->out, "\"paths\":[],\"healthy\":true}");
	check_json(shell->out);
}

Test(doctor, takes_the_pid_of_the_launcher_and_sees_a_busy_job_run)
{
	struct shell *shell = shell_run(
		"tutti run -n 2 sh -c 'while tutti bench; do :; done' >/dev/null 2>&1 & "
		"until tutti doctor $! 2>&1 | grep -c 'is running operations' | grep -qx 2; do "
		"kill -0 $! || exit 1; sleep 0.05; done; kill $!; wait; exit 0",
		NULL);

	assert_status(shell, 0);
}

Test(doctor, explains_itself_and_refuses_what_is_no_job)
{
	static const struct {
		const char *line;
		int status;
		const char *part;
	} cases[] = {
		{"tutti doctor --help", 0, "Usage: tutti doctor"},
		{"tutti --help", 0, "  doctor  "},
		{"tutti doctor \" $$ \"", 1, "no job of yours is running in process"},
		{"tutti doctor 2147483647", 1, "there is no process 2147483647"},
		{"tutti doctor 2147483648", 2, "is no process id"},
		{"tutti doctor 0", 2, "is no process id"},
		{"tutti doctor 12x", 2, "'12x' is no process id"},
		{"tutti doctor $$ $$", 2, "one process id at most"},
		{"tutti doctor $$ --timeout 1", 2, "700"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct shell *shell = shell_run(cases[i].line, NULL);

		assert_status(shell, cases[i].status);
		assert_has(cases[i].status ? shell->err : shell->out, cases[i].part);
	}
}
