/* Prints a few lines for each rank of a job, and then the ranks that the others are waiting for. */
#include "tools/doctor/doctor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
	REMOTE_RANKS_SHOWN = 64, /* ranks on other hosts that nobody waits for */
	NAMED_MAX = 16           /* the most ranks that the diagnosis names */
};

static int line_length(const char *line)
{
	return (int)strcspn(line, "\n");
}

static void print_name(const struct job_view *job, int number)
{
	const struct rank_status *rank = &job->ranks[number];

	printf("rank %d", number);
	if (rank->pid)
		printf(" (%s%spid %" PRIu64 ")", rank->host, *rank->host ? ", " : "", rank->pid);
}

/* These functions return the rest of a sentence that starts with "rank 3". */

static const char *own_state(const struct rank_status *rank)
{
	if (rank->has_work)
		return rank->blocked ? "is blocked in a wait"
				     : "has work pending, and no thread blocked in a wait";
	if (rank->ended || rank->pending)
		return "is running operations";
	return rank->blocked ? "has no operation pending, and waits for a promise or a timer"
			     : "has no operation pending: it is busy, or stuck, outside Tutti";
}

static const char *state_of(const struct rank_status *rank)
{
	static const char *const seen[] = {
		[PRESENCE_ANSWERING] = "is on another host, and answers",
		[PRESENCE_SILENT] = "is not on this host, and does not answer",
		[PRESENCE_LOST] = "is lost",
		[PRESENCE_FINALIZED] = "has finalized",
		[PRESENCE_UNKNOWN] = "is not on this host",
	};

	if (rank->answered)
		return own_state(rank);
	if (rank->other_version)
		return "runs another release of Tutti";
	if (!rank->server || rank->presence == PRESENCE_LOST ||
	    rank->presence == PRESENCE_FINALIZED)
		return seen[rank->presence];
	if (rank->server->outcome == OUTCOME_STOPPED)
		return "is stopped, by a signal or a debugger";
	if (rank->server->outcome == OUTCOME_GONE)
		return "has just finalized or exited";
	return "does not answer: with TUTTI_PROGRESS=caller, it is outside Tutti";
}

static void print_indented(const char *lines)
{
	for (; lines && *lines; lines += line_length(lines) + 1)
		printf("      %.*s\n", line_length(lines), lines);
}

static void print_rank(const struct job_view *job, int number)
{
	const struct rank_status *rank = &job->ranks[number];

	fputs("  ", stdout);
	print_name(job, number);
	printf(" %s\n", state_of(rank));
	if (rank->other_version)
		printf("      it answers doctors of version %" PRIu64
		       ", and this one has version " STATUS_SERVER_VERSION
		       "; use the tutti command of its release\n",
		       rank->other_version);
	if (!rank->server || !rank->answered) {
		if (rank->presence == PRESENCE_ANSWERING)
			printf("      collectives called on group 'world': %" PRIu64 "\n",
			       rank->called);
		return;
	}
	for (const char *lines = rank->server->answer, *line; (line = next_line(&lines, "work"));)
		printf("      %.*s\n", line_length(line), line);
	if (line_length(rank->last))
		printf("      last to end: %.*s\n", line_length(rank->last), rank->last);
	print_indented(rank->server->dump);
}

static void print_ranks(const struct job_view *job)
{
	int remote_ranks = 0;

	for (int number = 0; number < job->size; number++) {
		const struct rank_status *rank = &job->ranks[number];

		if (rank->server || rank->awaited || remote_ranks++ < REMOTE_RANKS_SHOWN)
			print_rank(job, number);
	}
	if (remote_ranks > REMOTE_RANKS_SHOWN)
		printf("  and %d more ranks, on other hosts\n", remote_ranks - REMOTE_RANKS_SHOWN);
}

/* A rank holds up the job if others wait for it and it waits for nobody. So does a rank in a cycle
 * that is not blocked while others are, since it could still make the missing call. */
static bool holds_up(const struct rank_status *rank, bool circle_has_blocked)
{
	return (rank->awaited && !rank->waits) ||
	       (rank->in_cycle && !rank->blocked && circle_has_blocked);
}

static int print_culprits(const struct job_view *job)
{
	bool circle_has_blocked = false;
	int count = 0;

	for (int number = 0; number < job->size; number++)
		circle_has_blocked |= job->ranks[number].in_cycle && job->ranks[number].blocked;
	for (int number = 0; number < job->size; number++) {
		const struct rank_status *rank = &job->ranks[number];

		if (!holds_up(rank, circle_has_blocked) || count++ >= NAMED_MAX)
			continue;
		fputs(count == 1 ? "The others are waiting for " : "They are also waiting for ",
		      stdout);
		print_name(job, number);
		printf(", which %s.\n", state_of(rank));
		if (!rank->server && rank->presence == PRESENCE_ANSWERING)
			printf("Run tutti doctor on %s to see what that rank is doing.\n",
			       rank->host);
	}
	if (count > NAMED_MAX)
		printf("They are also waiting for %d more ranks.\n", count - NAMED_MAX);
	return count;
}

static int print_circle(const struct job_view *job)
{
	bool all_blocked = true;
	int count = 0;

	for (int number = 0; number < job->size; number++) {
		if (!job->ranks[number].in_cycle)
			continue;
		all_blocked &= job->ranks[number].blocked;
		if (count++ < NAMED_MAX)
			printf("%srank %d",
			       count == 1 ? "The waits go in a circle, through " : ", ", number);
	}
	if (count > NAMED_MAX)
		printf(" and %d more", count - NAMED_MAX);
	if (count)
		puts(all_blocked ? ": a deadlock, unless another thread makes the missing call."
				 : ".");
	return count;
}

static void print_diagnosis(const struct job_view *job)
{
	bool answers = false, work = false;
	int named = print_culprits(job);

	if (named + print_circle(job))
		return;
	for (int number = 0; number < job->size; number++) {
		answers |= job->ranks[number].answered;
		work |= job->ranks[number].has_work;
	}
	if (!answers)
		puts("No rank on this host answers.");
	else if (work)
		puts("Work is pending, and no rank in particular is holding it up.");
	else
		puts("No rank that answers is waiting for another.");
}

void job_view_print(const struct job_view *job)
{
	printf("Job %016" PRIx64 ": %d rank%s, %zu on this host\n", job->servers->job, job->size,
	       job->size == 1 ? "" : "s", job->server_count);
	print_ranks(job);
	print_diagnosis(job);
}
