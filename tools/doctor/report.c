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

	if (number < job->members)
		printf("rank %d", number);
	else
		fputs("a process outside the group", stdout);
	if (rank->pid)
		printf(" (%s%spid %" PRIu64 ")", rank->host, *rank->host ? ", " : "", rank->pid);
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
	printf(" %s\n", states[rank->state].text);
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

static int print_culprits(const struct job_view *job)
{
	int count = 0;

	for (int number = 0; number < job->size; number++) {
		const struct rank_status *rank = &job->ranks[number];

		if (!rank->holds_up || count++ >= NAMED_MAX)
			continue;
		fputs(count == 1 ? "The others are waiting for " : "They are also waiting for ",
		      stdout);
		print_name(job, number);
		printf(", which %s.\n", states[rank->state].text);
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
	int count = 0;

	for (int number = 0; number < job->size; number++) {
		if (!job->ranks[number].in_cycle)
			continue;
		if (count++ < NAMED_MAX)
			printf("%srank %d",
			       count == 1 ? "The waits go in a circle, through " : ", ", number);
	}
	if (count > NAMED_MAX)
		printf(" and %d more", count - NAMED_MAX);
	if (count)
		puts(job->deadlocked ? ": a deadlock, unless another thread makes the missing call."
				     : ".");
	return count;
}

static void print_diagnosis(const struct job_view *job)
{
	bool answers = false, work = false;
	int named = print_culprits(job);

	if (job->verdict == VERDICT_IDLE || named + print_circle(job))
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
	printf("Job %016" PRIx64 ": %d rank%s, %zu on this host\n", job->servers->job, job->members,
	       job->members == 1 ? "" : "s",
	       job->server_count - (size_t)(job->size - job->members));
	print_ranks(job);
	print_diagnosis(job);
	puts(verdicts[job->verdict].text);
}
