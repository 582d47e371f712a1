/* The parts of `tutti run`, which is two processes:
 *
 *   launcher     what the user started: relays output and signals    command.c, output.c
 *    supervisor  starts the ranks, watches them, and ends the job    job.c, spawn.c, restart.c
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
#include <stdint.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/types.h>

#define EXIT_SIGNAL 128 /* plus the signal's number, as in a shell */

struct job {
	/* From the command line. */
	int size;
	int grace_s;
	int restarts; /* the most for each rank */
	bool keep_going, no_bind, prefix;
	char **argv;

	/* The launcher's original settings, which the ranks inherit. */
	sigset_t inherited_mask;
	struct rlimit inherited_files;

	pid_t launcher, process_group;
	sigset_t passed_on;        /* the signals that reach the ranks through the launcher */
	int outputs[RANKS_MAX][2]; /* each rank's stdout and stderr; -1: the launcher's own */
	int reports;               /* the pipe for the supervisor's messages */
};

/* What the supervisor knows of a rank, which is one process at a time. */
struct rank {
	int number;
	pid_t pid; /* 0 once reaped */
	int64_t started_ms;

	/* The rest is for --restart. */
	int restarts;       /* so far */
	int64_t restart_ms; /* when it starts again, or 0 */
	int64_t delay_ms;   /* before the latest restart */
	int failure;        /* the wait status of the failure that a restart is to make good */
	bool stranded;      /* its process waits for a job that has ended */
	int notify;         /* a socket, if it has a name */
	char notify_name[8];
	bool joined, ever_joined; /* its latest process, or any of them, has finished tutti_init */
};

/* job.c */

/* The sigqueue value that marks a signal which a terminal has already sent to the ranks. */
#define FROM_TERMINAL 1

/* Whether the signal ends the job. The other signals are only forwarded to the ranks. */
bool signal_ends_job(int signal);

/* The supervisor's main function. Call it with all signals blocked. It returns the job's exit
 * status once all processes of the job have ended. */
int supervise(const struct job *job);

/* Sends one line for the launcher to print. It never blocks. */
void report(const struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* spawn.c */

/* Starts the ranks and fills in each `pid`. Returns 0, or reports an error and returns an exit
 * status. The caller must then end the ranks that did start. */
int spawn_ranks(const struct job *job, struct rank *ranks);

/* Starts one rank again, with the same environment. Returns as spawn_ranks does, but leaves no
 * process after an error. */
int respawn_rank(const struct job *job, struct rank *rank);

/* restart.c */

/* Opens the rank's notification socket. On failure it returns false and sets errno. */
bool notify_open(struct rank *rank);

/* Reads the rank's notifications, and returns whether its latest process has joined the job. */
bool has_joined(struct rank *rank);

/* Sets `restart_ms` for a rank that has just failed, or returns false if it is not to restart. */
bool restart_schedule(const struct job *job, struct rank *rank, int64_t now_ms);

/* Whether the ranks have formed a job that has no member left, and cannot form another. */
bool job_has_ended(struct rank *ranks, int size);

/* output.c */

struct relay;

/* Opens job->outputs and job->reports, which the supervisor inherits. On failure it returns NULL
 * and sets errno. */
struct relay *relay_open(struct job *job);

/* Copies lines until the supervisor has exited. Returns false if output was lost, unless that was
 * because its reader had closed the pipe. */
bool relay_run(struct relay *relay);

/* Closes the reading ends. */
void relay_free(struct relay *relay);

/* Closes job->outputs, which only the ranks and a supervisor that restarts them should hold. */
void close_outputs(const struct job *job);

/* tree.c */

/* Signals all descendants of this process. Returns false if /proc cannot list them. */
bool signal_descendants(int signal);

/* Kills and reaps all descendants. Returns false if some remain after several seconds. */
bool kill_descendants(void);

/* cores.c */

struct cpu {
	int number;
	int node;  /* its NUMA node */
	int cache; /* the same for the CPUs that share a last-level cache, and for no others */
	int core;  /* the same for the hardware threads of one physical core, and for no others */
};

struct cpus {
	int count;
	struct cpu at[CPU_SETSIZE]; /* in order of node, then of cache, and then of core */
};

/* Lists the CPUs that this process may use. The list is empty if the kernel does not tell. */
void cpus_find(struct cpus *cpus);

/* Computes a rank's share of the CPUs: whole cores if there are at least `size`, and otherwise
 * hardware threads. Consecutive ranks get neighbouring CPUs. A share stays within one node, and
 * within one cache, if there are enough ranks for all of those. Returns false if there are too few
 * of those as well. */
bool cpus_share(const struct cpus *cpus, int rank, int size, cpu_set_t *share);

#endif
