/* The command line of `tutti run`, and the launcher, which relays signals and output between the
 * user and the job. */
#include "tools/run/run.h"

#include "tools/commands.h"
#include "tools/options.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_GRACE_S 3
/* after a signal and the grace period, the launcher waits this long for a stalled reader of its
 * output */
#define STALLED_OUTPUT_S 2

static const struct option_spec options[] = {
	{"ranks", 'n', OPTION_INT, offsetof(struct job, size), "N",
	 "Start N ranks, from 1 to 1024 (required)", .min = 1, .max = RANKS_MAX},
	{"keep-going", 'k', OPTION_FLAG, offsetof(struct job, keep_going),
	 .help = "When a rank fails, let the others go on"},
	{"restart", 0, OPTION_LIMIT, offsetof(struct job, restarts), "N",
	 "When a rank fails, start it again, at most N times for each rank (default: no limit)",
	 .max = INT_MAX},
	{"prefix", 'p', OPTION_FLAG, offsetof(struct job, prefix),
	 .help = "Begin each line of output with its rank, as in [3]"},
	{"no-bind", 0, OPTION_FLAG, offsetof(struct job, no_bind),
	 .help = "Let every rank use all cores. By default each is bound to its share of "
		 "them, within one cache and NUMA node where possible, if there are enough"},
	{"grace", 0, OPTION_INT, offsetof(struct job, grace_s), "SECONDS",
	 "The time between asking ranks to end and killing them (default 3)", .max = 86400},
	{0},
};

static const struct command_spec command = {
	.name = "tutti run",
	.operands = "PROGRAM [ARGUMENT...]",
	.about = "Runs N copies of PROGRAM on this host, as the ranks of one job:\n\n"
		 "  tutti run -n 4 ./train --epochs 10\n",
	.options = options,
	.notes =
		"Each rank gets RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, MASTER_ADDR, a\n"
		"free MASTER_PORT and, unless you have set one, a random TUTTI_TOKEN. Rank 0\n"
		"reads the standard input. Output is passed on in whole lines of up to 1 MiB.\n\n"
		"When a rank fails, the others have a second to say what they saw, and then get\n"
		"SIGTERM. SIGINT, SIGTERM, SIGHUP and SIGQUIT are passed on and end the job;\n"
		"SIGUSR1 and SIGUSR2 are only passed on. Processes that the ranks start end with\n"
		"the job.\n\n"
		"With --restart, a rank that fails starts again with the same environment, and\n"
		"TUTTI_ELASTIC is on unless you have set it. The delay doubles from 0.1 s to 10 s\n"
		"while the rank keeps failing early. Restarts stop once a rank has exited with 0\n"
		"or used up its restarts, and no member of the job is left. A process that still\n"
		"waits to join is then ended, and the failure before it counts.\n\n"
		"The exit status is that of the rank which failed first, or 128 plus the signal\n"
		"that killed it; 127 if PROGRAM is not found, 126 if it cannot be run, and 2 for\n"
		"a bad command line. A failure after which the rank was restarted does not count.\n"
		"With --keep-going, the status is 0 if some rank has exited with 0 and all others\n"
		"were killed by a signal that did not come through tutti run.\n",
};

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, 0};

/* Shared with the signal handlers, which run even while a write to a stalled reader blocks. */
static volatile sig_atomic_t supervisor, output_timeout_s, ending_signal, interrupted_by_key;

static void give_up_on_output(int alarm_signal)
{
	(void)alarm_signal;
	_exit(EXIT_SIGNAL + ending_signal);
}

static void pass_on(int signal, siginfo_t *info, void *context)
{
	int saved_errno = errno;
	bool by_key = info->si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);

	(void)context;
	sigqueue(supervisor, signal, (union sigval){.sival_int = by_key ? FROM_TERMINAL : 0});
	if (signal_ends_job(signal) && !ending_signal) {
		ending_signal = signal;
		interrupted_by_key = by_key && signal == SIGINT;
		sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up_on_output}, NULL);
		alarm((unsigned)output_timeout_s);
	}
	errno = saved_errno;
}

/* Blocks all signals until the supervisor exists. An ignored signal, as under nohup, stays
 * ignored. */
static void hold_signals(struct job *job)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &job->inherited_mask);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&job->passed_on);
	for (const int *number = passed_on; *number; number++) {
		struct sigaction inherited;

		if (sigaction(*number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaddset(&job->passed_on, *number);
	}
}

static void pass_signals_on(const struct job *job, pid_t to)
{
	struct sigaction action = {.sa_sigaction = pass_on,
				   .sa_mask = job->passed_on,
				   .sa_flags = SA_SIGINFO | SA_RESTART};
	sigset_t blocked;

	supervisor = to;
	output_timeout_s = job->grace_s + STALLED_OUTPUT_S;
	for (const int *number = passed_on; *number; number++)
		if (sigismember(&job->passed_on, *number))
			sigaction(*number, &action, NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Raises the limit on open files, so that the job's pipes fit. */
static void prepare_descriptors(struct job *job)
{
	getrlimit(RLIMIT_NOFILE, &job->inherited_files);

	rlim_t most = job->inherited_files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = most, .rlim_max = most});
}

static int await_supervisor(const struct job *job)
{
	int status = 0;

	/* Stop forwarding signals, since the supervisor's pid may be reused once it is reaped. */
	sigprocmask(SIG_BLOCK, &job->passed_on, NULL);
	waitpid(supervisor, &status, 0);
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	kill_descendants();
	fprintf(stderr, "tutti run: the job ended because its supervisor was killed by signal %d\n",
		WTERMSIG(status));
	return EXIT_SIGNAL + WTERMSIG(status);
}

/* A shell continues its script after Ctrl-C, unless the command was killed by SIGINT. */
static void die_of_interrupt(const struct job *job)
{
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
	sigprocmask(SIG_UNBLOCK, &job->passed_on, NULL);
}

static int launch(struct job *job)
{
	prepare_descriptors(job);
	hold_signals(job);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	job->launcher = getpid();
	job->process_group = getpgrp();

	struct relay *relay = relay_open(job);
	pid_t child = relay ? fork() : -1;
	if (child < 0) {
		fprintf(stderr, "tutti run: cannot start %d ranks: %s\n", job->size,
			strerror(errno));
		if (relay)
			relay_free(relay);
		return EXIT_FAILURE;
	}
	if (child == 0) {
		relay_free(relay);
		_exit(supervise(job));
	}
	close_outputs(job);
	close(job->reports);
	pass_signals_on(job, child);

	bool delivered = relay_run(relay);
	relay_free(relay);
	int status = await_supervisor(job);
	if (interrupted_by_key && status == EXIT_SIGNAL + SIGINT)
		die_of_interrupt(job);
	return status || delivered ? status : EXIT_FAILURE;
}

int run_main(int argc, char **argv)
{
	struct job job = {.grace_s = DEFAULT_GRACE_S};
	struct parsed_options parsed = options_parse(&command, argc, argv, &job);

	if (!parsed.proceed)
		return parsed.exit_status;
	const char *program = parsed.operands[0];
	if (job.restarts == INT_MAX && program && !program[strspn(program, "0123456789")])
		return options_refuse(&command, "write the limit on restarts as --restart=%.20s",
				      program);
	if (!job.size)
		return options_refuse(&command,
				      "give the number of ranks, as -n N before the program");
	if (!program)
		return options_refuse(&command, "name the program to run");
	job.argv = parsed.operands;
	return launch(&job);
}
