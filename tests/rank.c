/* The inside of a rank that the harness has forked. It reports through the board and its exit
 * status. */
#include "tests/rank.h"

#include "tests/stand_ins.h"

#include <limits.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE: LeakSanitizer's name; NULL in a build without it */
extern int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static struct {
	const struct job *job;
	struct scoreboard *board;
	unsigned mode;
	int rank; /* -1 when the ranks are threads */
	FILE *capture;
	int real_stderr;
} self = {.rank = -1};

static _Thread_local int thread_rank = -1;

int this_rank(void)
{
	return thread_rank >= 0 ? thread_rank : self.rank;
}

int job_size(void)
{
	return self.job->ranks;
}

unsigned job_mode(void)
{
	return self.mode;
}

bool in_mode(enum mode mode)
{
	return self.mode & mode;
}

bool full_run(void)
{
	const char *value = getenv("TUTTI_TEST_FULL");

	return value && strcmp(value, "1") == 0;
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void check_failed(const char *file, int line, const char *format, ...)
{
	struct scoreboard *board = self.board;
	char what[3072];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	if (!board) {
		fprintf(stderr, "%s:%d: %s\n", file, line, what);
		abort();
	}
	/* Only the first failure is told. Exiting sooner than it could cut its report short. */
	while (atomic_exchange(&board->failing, true))
		pause();
	snprintf(board->failure, sizeof(board->failure),
		 "%s:%d: on rank %d, %s (last error: \"%s\")", file, line, this_rank(), what,
		 tutti_last_error());
	board->failed = true;
	_exit(1);
}

void check_equal(int64_t got, int64_t want, const char *what, const char *file, int line)
{
	if (got != want)
		check_failed(file, line, "%s is %lld, not %lld", what, (long long)got,
			     (long long)want);
}

void check_status(tutti_status got, tutti_status want, const char *what, const char *file, int line)
{
	if (got != want)
		check_failed(file, line, "%s gave '%s', not '%s'", what, tutti_status_name(got),
			     tutti_status_name(want));
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
	if (!text || !strstr(text, part))
		check_failed(file, line, "\"%s\" lacks \"%s\"", text ? text : "(null)", part);
}

void note_place(const char *file, int line)
{
	if (this_rank() < 0)
		return;
	self.board->ranks[this_rank()].file = file;
	self.board->ranks[this_rank()].line = line;
}

void counter_add(atomic_int *counter, int amount)
{
	*counter += amount;
	syscall(SYS_futex, counter, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void counter_wait(atomic_int *counter, int count, tutti_group *drive)
{
	static const struct timespec moment = {.tv_nsec = 100000};

	for (int seen; (seen = *counter) < count;) {
		if (drive)
			tutti_runtime_dispatch(tutti_group_runtime(drive));
		syscall(SYS_futex, counter, FUTEX_WAIT, seen, drive ? &moment : NULL, NULL, 0);
	}
}

static atomic_int *gate_at(int gate)
{
	CHECK(gate >= 0 && gate < JOB_GATES);
	return &self.board->gates[gate];
}

void gate_open(int gate)
{
	counter_add(gate_at(gate), 1);
}

int gate_count(int gate)
{
	return *gate_at(gate);
}

void gate_wait(int gate, int count)
{
	counter_wait(gate_at(gate), count, NULL);
}

void gate_wait_driving(tutti_group *world, int gate, int count)
{
	counter_wait(gate_at(gate), count, world);
}

void meet_driving(tutti_group *world)
{
	atomic_int *arrivals = &self.board->arrivals;
	int meeting = *arrivals / job_size(); /* cannot move on before this rank arrives */

	counter_add(arrivals, 1);
	counter_wait(arrivals, (meeting + 1) * job_size(), world);
}

void meet(void)
{
	meet_driving(NULL);
}

void *job_scratch(void)
{
	return self.board->scratch;
}

static struct board_rank *process_of(int rank)
{
	CHECK(!self.job->threads && rank >= 0 && rank < job_size());
	return &self.board->ranks[rank];
}

void wait_until_stopped(int rank)
{
	counter_wait(&process_of(rank)->stopped, 1, NULL);
}

void wait_until_gone(int rank)
{
	counter_wait(&process_of(rank)->gone, 1, NULL);
}

void expect_death(void)
{
	process_of(this_rank())->may_die = true;
}

void kill_rank(int rank)
{
	process_of(rank)->may_die = true;
	CHECK_EQ(kill(process_of(rank)->pid, SIGKILL), 0);
	wait_until_gone(rank);
}

void stop_rank(int rank)
{
	CHECK_EQ(kill(process_of(rank)->pid, SIGSTOP), 0);
	if (rank != this_rank())
		wait_until_stopped(rank);
}

void continue_rank(int rank)
{
	wait_until_stopped(rank);
	process_of(rank)->stopped = 0;
	CHECK_EQ(kill(process_of(rank)->pid, SIGCONT), 0);
}

void refuse_syscall(long number, int code)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)code),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {.len = sizeof(rules) / sizeof(rules[0]), .filter = rules};

	CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

void capture_stderr(void)
{
	CHECK(!self.capture);
	self.capture = tmpfile();
	self.real_stderr = dup(STDERR_FILENO);
	CHECK(self.capture && self.real_stderr >= 0);
	CHECK(dup2(fileno(self.capture), STDERR_FILENO) >= 0);
}

const char *captured_stderr(void)
{
	static char text[64 * 1024];
	ssize_t length;

	CHECK(self.capture);
	fflush(stderr);
	CHECK(dup2(self.real_stderr, STDERR_FILENO) >= 0);
	close(self.real_stderr);
	length = pread(fileno(self.capture), text, sizeof(text) - 1, 0);
	CHECK(length >= 0);
	text[length] = '\0';
	fclose(self.capture);
	self.capture = NULL;
	return text;
}

static void set_number(const char *name, int number)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", number);
	setenv(name, text, 1);
}

static void set_environment(int port)
{
	static const char *const inherited[] = {
		"RANK",         "TUTTI_TRANSPORT", "TUTTI_LOOP",  "TUTTI_PROGRESS",
		"TUTTI_IFNAME", "TUTTI_TIMEOUT",   "TUTTI_TOKEN", "TUTTI_LOG",
		"TUTTI_TRACE",  "TUTTI_ADDRESS",   "TUTTI_PORTS",
	};
	static const struct {
		enum mode mode;
		const char *name, *value;
	} settings[] = {
		{MODE_SHM, "TUTTI_TRANSPORT", "shm"},
		{MODE_TCP, "TUTTI_TRANSPORT", "tcp"},
		{MODE_URING, "TUTTI_LOOP", "uring"},
		{MODE_EPOLL, "TUTTI_LOOP", "epoll"},
		{MODE_THREAD, "TUTTI_PROGRESS", "thread"},
		{MODE_CALLER, "TUTTI_PROGRESS", "caller"},
	};

	for (size_t i = 0; i < sizeof(inherited) / sizeof(inherited[0]); i++)
		unsetenv(inherited[i]);
	for (size_t i = 0; i < sizeof(settings) / sizeof(settings[0]); i++)
		if (in_mode(settings[i].mode))
			setenv(settings[i].name, settings[i].value, 1);
	const char *provider = getenv("TUTTI_TEST_OFI");
	if (provider && in_mode(MODE_TCP)) { /* libfabric takes the place of TCP */
		setenv("TUTTI_TRANSPORT", "ofi-only", 1);
		setenv("FI_PROVIDER", provider, 1);
	}
	if (self.rank >= 0)
		set_number("RANK", self.rank);
	set_number("WORLD_SIZE", job_size());
	set_number("MASTER_PORT", port);
	setenv("MASTER_ADDR", self.job->master_addr ? self.job->master_addr : "127.0.0.1", 1);
}

tutti_group *join_world(void)
{
	const tutti_config *own = TUTTI_CONFIG(.rank = this_rank(), .world_size = job_size());
	tutti_group *world;

	CHECK_OK(tutti_init(self.job->threads ? own : NULL, &world));
	return world;
}

static void *run_rank(void *entry)
{
	const struct job *job = self.job;
	struct board_rank *rank = entry;

	thread_rank = (int)(rank - self.board->ranks);
	if (job->before)
		job->before();
	if (job->raw) {
		job->raw();
	} else {
		tutti_group *world = join_world();

		job->body(world);
		CHECK_OK(tutti_finalize(world));
	}
	rank->finished = true;
	return NULL;
}

static void run_ranks_as_threads(void)
{
	pthread_t threads[JOB_RANKS];
	int count = job_size();

	for (int rank = 0; rank < count; rank++)
		CHECK_EQ(pthread_create(&threads[rank], NULL, run_rank, &self.board->ranks[rank]),
			 0);
	for (int rank = 0; rank < count; rank++)
		pthread_join(threads[rank], NULL);
}

/* The exit handlers belong to Criterion, so a rank runs LeakSanitizer itself. After a fork that
 * complains about the parent's threads, which is shown only with a leak. */
static void check_for_leaks(void)
{
	const char *report;
	struct rlimit limit;
	int leaked;

	if (!__lsan_do_recoverable_leak_check)
		return;
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = limit.rlim_max; /* or LeakSanitizer would try to write for ever */
	setrlimit(RLIMIT_FSIZE, &limit);
	capture_stderr();
	leaked = __lsan_do_recoverable_leak_check();
	report = captured_stderr();
	CHECK_THAT(!leaked, "memory leaked:\n%s", report);
}

void rank_main(const struct job *job, struct scoreboard *board, unsigned mode, int rank, int port)
{
	self.job = job;
	self.board = board;
	self.mode = mode;
	self.rank = job->threads ? -1 : rank;
	signal(SIGPIPE, SIG_DFL); /* as in a user's program, whatever started the tests */
	set_environment(port);
	if (job_has_stand_ins(job))
		stand_in_replace(rank);
	counter_wait(&board->started, 1, NULL);
	if (job->threads)
		run_ranks_as_threads();
	else
		run_rank(&board->ranks[rank]);
	if (job_has_stand_ins(job))
		stand_in_leave(); /* MPI keeps memory to the end */
	else
		check_for_leaks();
	fflush(stdout);
	quick_exit(0);
}
