/* The supervisor watches the ranks, reports which failed and how, restarts them, and ends the job.
 * It adopts the orphans of the ranks, so the job is over exactly when the supervisor has no child
 * left and no restart to make. */
#include "tools/run/run.h"

#include <ctype.h>
#include <limits.h>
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
/* after the last member has ended, for a process that it had admitted to finish tutti_init */
#define JOIN_DELAY_MS 500
#define REPORT_MAX 512 /* bytes; below PIPE_BUF, so that a report is never cut short */

enum phase {
	RUNNING,
	TERM_DELAYED, /* the job is over, and SIGTERM follows at the deadline */
	ENDING,       /* its processes were asked to end, and SIGKILL follows at the deadline */
	KILLING,
};

struct supervisor {
	const struct job *job;
	struct rank ranks[RANKS_MAX];
	int alive;          /* ranks that have a process */
	int stranded;       /* those of them that wait for a job that has ended */
	int restarting;     /* ranks that wait for their restart */
	int64_t strands_ms; /* when processes that have not joined become stranded, or 0 */
	enum phase phase;
	int64_t deadline_ms;
	int asked_with;     /* the signal that began ENDING */
	uint64_t forwarded; /* a bit for each signal that was passed on without ending the job */
	int exit_status;
	bool crashed;   /* exit_status comes from a signal that `tutti run` did not send */
	bool succeeded; /* some rank has exited with 0 */
	bool erred;     /* some rank has failed, other than by a signal from elsewhere */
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
		if (self->ranks[rank].pid)
			kill(self->ranks[rank].pid, signal);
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

/* Takes note of a failure that no restart will make good. The first one decides the exit status,
 * but a crash takes precedence, because peers can notice a crash and exit before the kernel reports
 * it. SIGABRT does not count as a crash, since a peer may exit that way. */
static void count_failure(struct supervisor *self, int status, bool while_ending)
{
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	bool crashed = signal && signal != SIGABRT && !while_ending;

	if (!self->exit_status || (crashed && !self->crashed)) {
		self->exit_status = signal ? EXIT_SIGNAL + signal : WEXITSTATUS(status);
		self->crashed = crashed;
	}
	self->erred |= !signal || while_ending || self->forwarded >> (signal - 1) & 1;
}

static void rank_failed(struct supervisor *self, struct rank *rank, int status)
{
	if (has_joined(rank) || !rank->ever_joined) /* a failure to rejoin is only a consequence */
		rank->failure = status;
	if (self->phase == RUNNING && restart_schedule(self->job, rank, now_ms())) {
		self->restarting++;
		return;
	}
	if (self->phase == RUNNING && self->job->restarts)
		report(self->job, "giving up on rank %d after %d %s", rank->number, rank->restarts,
		       rank->restarts == 1 ? "restart" : "restarts");
	count_failure(self, status, self->phase >= ENDING);
	if (!self->job->keep_going)
		schedule_term(self);
}

static void child_ended(struct supervisor *self, pid_t pid, int status)
{
	for (struct rank *rank = self->ranks; rank < self->ranks + self->job->size; rank++) {
		if (rank->pid != pid)
			continue;
		rank->pid = 0;
		self->alive--;
		if (rank->stranded) {
			self->stranded--;
		} else if (status) {
			if (self->phase < ENDING || !self->exit_status)
				report_failure(self, rank->number, pid, status);
			rank_failed(self, rank, status);
		} else {
			self->succeeded = true;
		}
	}
}

static void restart_rank(struct supervisor *self, struct rank *rank)
{
	rank->restarts += rank->restarts < INT_MAX - 1; /* so that a limit of INT_MAX is none */
	rank->started_ms = now_ms();
	rank->joined = false;

	int status = respawn_rank(self->job, rank);
	if (status) {
		rank_failed(self, rank, W_EXITCODE(status, 0));
		return;
	}
	self->alive++;
	report(self->job, "restarted rank %d as pid %d after %.1f s (restart %d)", rank->number,
	       rank->pid, (double)rank->delay_ms / 1000, rank->restarts);
}

/* Makes the restarts that are due. Once there is no job to join, it cancels them instead, and gives
 * up on the restarted processes that have not joined. The failure before them then counts. */
static void manage_restarts(struct supervisor *self)
{
	bool ended = job_has_ended(self->ranks, self->job->size);
	bool strands = ended && self->strands_ms && self->strands_ms <= now_ms();

	if (!ended || strands)
		self->strands_ms = 0;
	for (struct rank *rank = self->ranks; rank < self->ranks + self->job->size; rank++) {
		bool cancelled = rank->restart_ms && (ended || self->phase != RUNNING);
		bool waits = ended && rank->pid && rank->restarts && !rank->stranded;
		bool stranded = waits && strands;

		if (waits && !strands && !self->strands_ms)
			self->strands_ms = now_ms() + JOIN_DELAY_MS;
		if (stranded) {
			rank->stranded = true;
			self->stranded++;
		}
		if (cancelled || stranded)
			count_failure(self, rank->failure, false);
		if ((cancelled || stranded) && self->phase == RUNNING)
			report(self->job, "the job has ended before rank %d could join it again",
			       rank->number);
		if (cancelled || (rank->restart_ms && rank->restart_ms <= now_ms())) {
			rank->restart_ms = 0;
			self->restarting--;
			if (!cancelled)
				restart_rank(self, rank);
		}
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
		self->forwarded |= UINT64_C(1) << (info->si_signo - 1);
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
	if (self->alive > self->stranded)
		count_failure(self, W_EXITCODE(0, self->asked_with), true);
	self->phase = KILLING;
}

/* Only orphans and stranded ranks are left. A shell's background processes ignore SIGINT and
 * SIGQUIT, so the orphans get SIGTERM too. */
static void ranks_gone(struct supervisor *self)
{
	schedule_term(self);
	if (self->phase == ENDING && self->asked_with != SIGTERM) {
		self->asked_with = SIGTERM;
		signal_job(self, SIGTERM);
	}
}

/* Returns INT64_MAX if there is no deadline and no restart to come. */
static int64_t next_deadline_ms(const struct supervisor *self)
{
	int64_t next = self->phase == RUNNING ? INT64_MAX : self->deadline_ms;

	if (self->strands_ms)
		next = MIN(next, self->strands_ms);
	for (int rank = 0; rank < self->job->size; rank++)
		if (self->ranks[rank].restart_ms)
			next = MIN(next, self->ranks[rank].restart_ms);
	return next;
}

/* Sleeps until a signal or a deadline, and acts on it. Returns a child that has ended, or 0. */
static pid_t await_event(struct supervisor *self)
{
	int64_t now = now_ms(), next = next_deadline_ms(self), ms = MAX(next - now, 0);
	struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
	sigset_t awaited = self->job->passed_on;
	siginfo_t info;

	if (self->phase != RUNNING && self->deadline_ms <= now) {
		deadline_passed(self);
		return 0;
	}
	sigaddset(&awaited, SIGCHLD);
	if (sigtimedwait(&awaited, &info, next == INT64_MAX ? NULL : &left) < 0)
		return 0;
	if (info.si_signo == SIGCHLD)
		return info.si_pid;
	pass_on(self, &info);
	return 0;
}

/* With --keep-going, a job that has outlived its killed ranks has succeeded. */
static int final_status(const struct supervisor *self)
{
	return self->job->keep_going && self->succeeded && !self->erred ? 0 : self->exit_status;
}

int supervise(const struct job *job)
{
	struct supervisor self = {.job = job, .alive = job->size};

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGCHLD); /* to wake up and see that the launcher is gone */
	for (int rank = 0; rank < job->size; rank++)
		self.ranks[rank] = (struct rank){.number = rank, .started_ms = now_ms()};
	self.exit_status = spawn_ranks(job, self.ranks);
	if (self.exit_status)
		self.phase = KILLING;

	/* The ranks stay in the launcher's process group, where job control and the terminal work
	 * as usual. The supervisor leaves it, to outlive a SIGKILL of the whole group. */
	setpgid(0, 0);
	if (!job->restarts)
		close_outputs(job);

	while (self.phase != KILLING && getppid() == job->launcher) {
		bool has_children = reap(&self, await_event(&self));

		if (job->restarts)
			manage_restarts(&self);
		if (!has_children && !self.alive && !self.restarting)
			return final_status(&self);
		if (self.alive == self.stranded && !self.restarting)
			ranks_gone(&self);
	}
	signal_ranks(&self, SIGKILL);
	if (!kill_descendants())
		report(job, "some processes of the job could not be killed");
	return final_status(&self);
}
