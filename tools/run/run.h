/* The parts of `tutti run`, which is two processes:
 *
 *   launcher     what the user started: relays output and signals    command.c, output.c
 *    supervisor  starts the ranks, watches them, and ends the job    job.c, spawn.c
 *     ranks      and whatever they start                             tree.c
 *
 * Each of the two ends the job if the other is killed. Only the launcher writes to the user's
 * files, so a reader that stalls cannot keep a failed job alive. */
#ifndef TOOLS_RUN_RUN_H
#define TOOLS_RUN_RUN_H

#include "tools/commands.h"

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#define EXIT_SIGNAL 128 /* plus the signal's number, as in a shell */

struct job {
	/* From the command line. */
	int size;
	int grace_s;
	bool keep_going, no_bind, prefix;
	char **argv;

	/* What the launcher was started with, and the ranks inherit. */
	sigset_t inherited_mask;
	struct rlimit inherited_files;

	pid_t launcher;
	sigset_t passed_on;        /* the signals that reach the ranks through the launcher */
	int outputs[RANKS_MAX][2]; /* each rank's stdout and stderr; -1: the launcher's own */
	int reports;               /* where the supervisor says what happened */
};

/* job.c */

/* Queued with a signal that a terminal has already sent to the ranks. */
#define FROM_TERMINAL 1

/* Whether the signal asks for the job's end, or is only a message to the ranks. */
bool signal_ends_job(int signal);

/* The supervisor's life, entered with all signals blocked. Returns the job's exit status once all
 * its processes are gone. */
int supervise(const struct job *job);

/* Has the launcher print one line. Never blocks. */
void report(const struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* spawn.c */

/* Starts the ranks and fills in `pids`. Returns 0, or an exit status after a report; ranks that
 * did start are then the caller's to end. */
int spawn_ranks(const struct job *job, pid_t *pids);

/* output.c */

struct relay;

/* Opens job->outputs and job->reports, for the supervisor to inherit. NULL and errno on failure. */
struct relay *relay_open(struct job *job);

/* Copies lines until the supervisor has exited. False if output was lost for any other reason than
 * that its reader had left. */
bool relay_run(struct relay *relay);

/* Closes the reading ends. */
void relay_free(struct relay *relay);

/* Closes job->outputs, which only the ranks should hold. */
void close_outputs(const struct job *job);

/* tree.c */

/* Signals all processes below this one. False if /proc cannot tell which they are. */
bool signal_descendants(int signal);

/* Kills and reaps them. False if some are still there after several seconds. */
bool kill_descendants(void);

/* cores.c */

struct cpu {
	int number;
	int package;
	int core; /* the same for the hardware threads of one physical core, and for no others */
};

struct cpus {
	int count;
	struct cpu at[CPU_SETSIZE]; /* in order of package, and then of core */
};

/* The CPUs that this process may use; none if that cannot be told. */
void cpus_find(struct cpus *cpus);

/* A rank's equal share: whole cores if there are `size` of them, or else hardware threads. False if
 * there are too few of those as well. */
bool cpus_share(const struct cpus *cpus, int rank, int size, cpu_set_t *share);

#endif
