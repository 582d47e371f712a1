/* The test's side of a job: it forks the ranks for each mode, watches them, and reports the
 * first thing that went wrong. */
#include "tests/job.h"

#include "tests/stand_ins.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	DEFAULT_SECONDS = 60,
	WATCH_EVERY_US = 2000,
};

/* A job, and its ranks in the mode that is running. */
struct launch {
	const struct job *job;
	struct scoreboard *board;
	int processes, running;
	char problem[8192];
};

void *shared_memory(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		FAIL("mmap: %s", strerror(errno));
	return memory;
}

/* A socket that is bound and does not listen keeps the kernel from giving its port to anyone else,
 * yet lets a listener with SO_REUSEADDR have it. */
static int reserve_port(int *port)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = {.v6.sin6_family = AF_INET6};
	socklen_t length = sizeof(address);
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0) {
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	} else {
		address.v4.sin_family = AF_INET;
		fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	}
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(fd, &address.any, length) || getsockname(fd, &address.any, &length))
		FAIL("no free port: %s", strerror(errno));
	*port = ntohs(address.v4.sin_port); /* at the same offset in both families */
	return fd;
}

int free_port(void)
{
	int port;

	reserve_port(&port);
	return port;
}

bool uring_is_available(void)
{
	struct io_uring_params params = {0};
	int fd = (int)syscall(SYS_io_uring_setup, 1, &params);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

__attribute__((format(printf, 2, 3))) static void report(struct launch *launch, const char *format,
							 ...)
{
	size_t used = strlen(launch->problem);
	va_list args;

	va_start(args, format);
	vsnprintf(launch->problem + used, sizeof(launch->problem) - used, format, args);
	va_end(args);
}

static void report_place(struct launch *launch, int rank)
{
	const struct board_rank *entry = &launch->board->ranks[rank];

	if (entry->file)
		report(launch, " at or after %s:%d", entry->file, entry->line);
}

static void report_hang(struct launch *launch, int seconds)
{
	report(launch, "still running after %d s:", seconds);
	for (int rank = 0; rank < launch->job->ranks; rank++) {
		if (launch->board->ranks[rank].finished || launch->board->ranks[rank].gone)
			continue;
		report(launch, "\n  rank %d", rank);
		report_place(launch, rank);
	}
}

static void judge_exit(struct launch *launch, int rank, int status)
{
	const struct board_rank *entry = &launch->board->ranks[rank];

	if (entry->may_die || launch->board->failing || (status == 0 && entry->finished))
		return;
	if (WIFSIGNALED(status))
		report(launch, "rank %d died of signal %d (%s)", rank, WTERMSIG(status),
		       strsignal(WTERMSIG(status)));
	else
		report(launch, "rank %d exited with status %d", rank, WEXITSTATUS(status));
	report_place(launch, rank);
}

static void start_process(struct launch *launch, unsigned mode, int port, int reservation)
{
	pid_t test = getpid();
	pid_t pid = fork();

	if (pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != test)
			_exit(1);
		close(reservation);
		rank_main(launch->job, launch->board, mode, launch->processes, port);
	}
	if (pid < 0) {
		report(launch, "fork: %s", strerror(errno));
		return;
	}
	launch->board->ranks[launch->processes++].pid = pid;
	launch->running++;
}

static void look_at_process(struct launch *launch, int rank)
{
	struct board_rank *entry = &launch->board->ranks[rank];
	int status;

	if (entry->gone || waitpid(entry->pid, &status, WNOHANG | WUNTRACED) <= 0)
		return;
	if (WIFSTOPPED(status)) {
		counter_add(&entry->stopped, 1);
		return;
	}
	launch->running--;
	counter_add(&entry->gone, 1);
	judge_exit(launch, rank, status);
}

static void watch(struct launch *launch)
{
	int seconds = launch->job->seconds ? launch->job->seconds : DEFAULT_SECONDS;
	int64_t deadline = now_ms() + (int64_t)seconds * 1000;

	while (launch->running && !launch->problem[0]) {
		usleep(WATCH_EVERY_US);
		for (int rank = 0; rank < launch->processes && !launch->problem[0]; rank++)
			look_at_process(launch, rank);
		if (launch->board->failed)
			report(launch, "%s", launch->board->failure);
		else if (launch->running && now_ms() > deadline)
			report_hang(launch, seconds);
	}
}

static void kill_the_rest(struct launch *launch)
{
	for (int rank = 0; rank < launch->processes; rank++) {
		const struct board_rank *entry = &launch->board->ranks[rank];

		if (!entry->gone && kill(entry->pid, SIGKILL) == 0)
			waitpid(entry->pid, NULL, 0);
	}
}

static const char *choice(unsigned mode, unsigned first, const char *one, const char *other)
{
	if (mode & first)
		return one;
	return mode & first << 1 ? other : "default";
}

static void run_mode(struct launch *launch, unsigned mode)
{
	const struct job *job = launch->job;
	int port;
	int reservation = reserve_port(&port);

	launch->board = shared_memory(sizeof(struct scoreboard));
	launch->processes = 0;
	fflush(NULL);
	if (job_has_stand_ins(job))
		stand_ins_open(job->ranks);
	while (launch->processes < (job->threads ? 1 : job->ranks) && !launch->problem[0])
		start_process(launch, mode, port, reservation);
	counter_add(&launch->board->started, 1);
	watch(launch);
	kill_the_rest(launch);
	if (job_has_stand_ins(job) && !stand_ins_close(!launch->problem[0]) && !launch->problem[0])
		report(launch, "the MPI launcher has failed");
	close(reservation);
	munmap(launch->board, sizeof(struct scoreboard));
	if (launch->problem[0])
		report(launch, "\nwith %d ranks, transport %s, loop %s, progress %s", job->ranks,
		       job_has_stand_ins(job) ? "mpi" : choice(mode, MODE_SHM, "shm", "tcp"),
		       choice(mode, MODE_URING, "uring", "epoll"),
		       choice(mode, MODE_THREAD, "thread", "caller"));
}

/* Whether `mode` has exactly one of the bits that `modes` names in each pair that it names. */
static bool is_one_of(unsigned mode, unsigned modes)
{
	for (unsigned pair = BOTH_TRANSPORTS; pair <= BOTH_PROGRESS; pair <<= 2)
		if ((mode & pair) == pair || (modes & pair && !(mode & pair)))
			return false;
	return !(mode & ~modes);
}

/* A sanitized job is slow to start and end. Of four or eight modes it runs half, in which each
 * choice still occurs, and of eight also each combination of two choices. */
static bool is_thinned_out(unsigned mode, unsigned modes)
{
	unsigned open = modes & modes << 1 & (MODE_TCP | MODE_EPOLL | MODE_CALLER);

	return __builtin_popcount(open) > 1 && __builtin_parity(mode & open) && THINNING > 1 &&
	       !full_run();
}

const char *try_job(const struct job *job)
{
	static struct launch launch;
	unsigned modes = job->modes;

	launch = (struct launch){.job = job};
	if (job->ranks < 1 || job->ranks > JOB_RANKS || !job->body == !job->raw)
		report(&launch, "a job has 1 to %d ranks, and either a body or .raw", JOB_RANKS);
	if (modes & MODE_URING && !uring_is_available()) {
		fputs("io_uring is refused here, so a job runs on epoll in its place\n", stderr);
		modes = (modes & ~(unsigned)MODE_URING) | MODE_EPOLL;
	}
	if (job_has_stand_ins(job)) /* like TCP, it treats every rank as a host */
		modes = (modes & ~(unsigned)MODE_SHM) | MODE_TCP;
	for (unsigned mode = 0; mode <= EVERY_MODE && !launch.problem[0]; mode++)
		if (is_one_of(mode, modes) && !is_thinned_out(mode, modes))
			run_mode(&launch, mode);
	launch.job = NULL;
	return launch.problem[0] ? launch.problem : NULL;
}
