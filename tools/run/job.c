/* The supervisor watches the ranks, reports which failed and how, and ends the job. It adopts the
 * orphans of the ranks, so the job is over exactly when the supervisor has no child left. */
#include "tools/run/run.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* before SIGTERM, so that the other ranks can print their own errors, and orphans can finish */
#define TERM_DELAY_MS 1000
#define REPORT_MAX 512 /* bytes; below PIPE_BUF, so that a report is never cut short */

enum phase {
	RUNNING,
	TERM_DELAYED, /* the job is over, and SIGTERM follows at the deadline */
	ENDING,       /* its processes were asked to end, and SIGKILL follows at the deadline */
	KILLING,
};

struct supervisor {
	const struct job *job;
	pid_t pids[RANKS_MAX]; /* 0 once reaped */
	int alive;
	enum phase phase;
	int64_t deadline_ms;
	int asked_with; /* the signal that began ENDING */
	int exit_status;
	bool crashed; /* exit_status comes from a signal that `tutti run` did not send */
};

bool signal_ends_job(int signal)
{
	return signal != SIGUSR1 && signal != SIGUSR2;
}

void report(const struct job *job, const char *format, ...)
{
	char text[REPORT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (char *c = text; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	dprintf(job->reports, "tutti run: %s\n", text);
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void signal_ranks(const struct supervisor *self, int signal)
{
	for (int rank = 0; rank < self->job->size; rank++)
		if (self->pids[rank] > 0)
			kill(self->pids[rank], signal);
}

/* SIGCONT follows, because a stopped process would not act on the signal. */
static void signal_job(const struct supervisor *self, int signal)
{
	if (!signal_descendants(signal))
		signal_ranks(self, signal);
	signal_ranks(self, SIGCONT);
}

static void schedule_term(struct supervisor *self)
{
	if (self->phase != RUNNING)
		return;
	self->phase = TERM_DELAYED;
	self->deadline_ms = now_ms() + TERM_DELAY_MS;
}

static void begin_ending(struct supervisor *self, int signal)
{
	if (self->phase >= ENDING)
		return;
	self->phase = ENDING;
	self->asked_with = signal;
	self->deadline_ms = now_ms() + self->job->grace_s * INT64_C(1000);
}

static void report_failure(const struct supervisor *self, int rank, pid_t pid, int status)
{
	if (WIFEXITED(status)) {
		report(self->job, "rank %d (pid %d) exited with status %d", rank, pid,
		       WEXITSTATUS(status));
		return;
	}

	int signal = WTERMSIG(status);
	const char *name = sigabbrev_np(signal);
	report(self->job, "rank %d (pid %d) was killed by signal %d (SIG%s: %s)%s", rank, pid,
	       signal, name ? name : "RT", strsignal(signal),
	       WCOREDUMP(status) ? ", core dumped" : "");
}

/* The first failure decides the exit status, but a crash takes precedence, because peers can notice
 * a crash and exit before the kernel reports it. SIGABRT does not count as a crash, since a peer
 * may exit that way. */
static void rank_failed(struct supervisor *self, int rank, pid_t pid, int status)
{
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	bool crashed = signal && signal != SIGABRT && self->phase < ENDING;

	if (self->phase < ENDING || !self->exit_status)
		report_failure(self, rank, pid, status);
	if (!self->exit_status || (crashed && !self->crashed)) {
		self->exit_status = signal ? EXIT_SIGNAL + signal : WEXITSTATUS(status);
		self->crashed = crashed;
	}
	if (!self->job->keep_going)
		schedule_term(self);
}

static void child_ended(struct supervisor *self, pid_t pid, int status)
{
	for (int rank = 0; rank < self->job->size; rank++) {
		if (self->pids[rank] != pid)
			continue;
		self->pids[rank] = 0;
		self->alive--;
		if (status)
			rank_failed(self, rank, pid, status);
	}
}

/* Reaps `first` before the others, as waitpid does not keep the order of deaths. Returns whether
 * any child is left. */
static bool reap(struct supervisor *self, pid_t first)
{
	int status;
	pid_t pid;

	if (first > 0 && waitpid(first, &status, WNOHANG) == first)
		child_ended(self, first, status);
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		child_ended(self, pid, status);
	return pid == 0;
}

static void pass_on(struct supervisor *self, const siginfo_t *info)
{
	if (!signal_ends_job(info->si_signo)) {
		signal_ranks(self, info->si_signo);
		return;
	}
	if (info->si_code != SI_QUEUE || info->si_value.sival_int != FROM_TERMINAL)
		signal_job(self, info->si_signo);
	begin_ending(self, info->si_signo);
}

static void deadline_passed(struct supervisor *self)
{
	const char *ranks = self->alive == 1 ? "rank" : "ranks";

	if (self->phase == TERM_DELAYED) {
		if (self->alive)
			report(self->job, "ending the job: sending SIGTERM to %d other %s",
			       self->alive, ranks);
		else
			report(self->job, "ending the processes that the ranks left behind");
		signal_job(self, SIGTERM);
		begin_ending(self, SIGTERM);
		return;
	}
	if (self->alive)
		report(self->job, "killing %d %s that did not end within %d s", self->alive, ranks,
		       self->job->grace_s);
	if (self->alive && !self->exit_status)
		self->exit_status = EXIT_SIGNAL + self->asked_with;
	self->phase = KILLING;
}

/* Only the ranks' orphans are left. A shell's background processes ignore SIGINT and SIGQUIT, so
 * the orphans get SIGTERM too. */
static void ranks_gone(struct supervisor *self)
{
	schedule_term(self);
	if (self->phase == ENDING && self->asked_with != SIGTERM) {
		self->asked_with = SIGTERM;
		signal_job(self, SIGTERM);
	}
}

/* Sleeps until a signal or the deadline, and acts on it. Returns a child that has ended, or 0. */
static pid_t await_event(struct supervisor *self)
{
	int64_t ms = self->deadline_ms - now_ms();
	struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
	sigset_t awaited = self->job->passed_on;
	siginfo_t info;

	if (self->phase != RUNNING && ms <= 0) {
		deadline_passed(self);
		return 0;
	}
	sigaddset(&awaited, SIGCHLD);
	if (sigtimedwait(&awaited, &info, self->phase == RUNNING ? NULL : &left) < 0)
		return 0;
	if (info.si_signo == SIGCHLD)
		return info.si_pid;
	pass_on(self, &info);
	return 0;
}

int supervise(const struct job *job)
{
	struct supervisor self = {.job = job, .alive = job->size};

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGCHLD); /* to wake up and see that the launcher is gone */
	self.exit_status = spawn_ranks(job, self.pids);
	if (self.exit_status)
		self.phase = KILLING;

	/* The ranks stay in the launcher's process group, where job control and the terminal work
	 * as usual. The supervisor leaves it, to outlive a SIGKILL of the whole group. */
	setpgid(0, 0);
	close_outputs(job);

	while (self.phase != KILLING && getppid() == job->launcher) {
		if (!reap(&self, await_event(&self)))
			return self.exit_status;
		if (!self.alive)
			ranks_gone(&self);
	}
	signal_ranks(&self, SIGKILL);
	if (!kill_descendants())
		report(job, "some processes of the job could not be killed");
	return self.exit_status;
}
