/* Combines the answers of a job's ranks into the status of each rank, and a graph of which rank
 * waits for which. diag/status_server.c describes the lines of an answer. Malformed lines are
 * skipped. */
#include "tools/doctor/doctor.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	WAITS_PER_RANK = 128 /* further waits of a rank are ignored */
};

/* The group in which an answer numbers the ranks. */
struct numbering {
	uint64_t id, size, rank, out;
};

const char *next_line(const char **lines, const char *word)
{
	size_t length = strlen(word);

	while (*lines && **lines) {
		const char *line = *lines;

		*lines = strchr(line, '\n') + 1;
		if (strncmp(line, word, length) == 0 && line[length] == ' ')
			return line + length + 1;
	}
	return NULL;
}

static void read_self(struct rank_status *rank, const char *line)
{
	uint64_t blocked = 0;

	rank->answered = line && take_number(&line, ' ', 1, &blocked) &&
			 take_number(&line, ' ', UINT64_MAX, &rank->pending) &&
			 take_number(&line, ' ', UINT64_MAX, &rank->ended);
	rank->blocked = blocked;
	rank->last = line;
}

/* If several ranks report on the same peer, the most definite report wins. */
static void read_peer(struct job_view *job, const char *line)
{
	static const int weights[] = {[PRESENCE_UNKNOWN] = 0,
				      [PRESENCE_SILENT] = 1,
				      [PRESENCE_ANSWERING] = 2,
				      [PRESENCE_LOST] = 3,
				      [PRESENCE_FINALIZED] = 4};
	uint64_t number, presence, called, pid;

	if (!take_number(&line, ' ', (uint64_t)job->size - 1, &number) ||
	    !take_number(&line, ' ', PRESENCE_FINALIZED, &presence) ||
	    !take_number(&line, ' ', UINT64_MAX, &called) ||
	    !take_number(&line, ' ', INT_MAX, &pid))
		return;

	struct rank_status *rank = &job->ranks[number];
	if (weights[presence] > weights[rank->presence])
		rank->presence = (enum presence)presence;
	if (called > rank->called)
		rank->called = called;
	if (!rank->server)
		rank->pid = pid;
	snprintf(rank->host, sizeof(rank->host), "%.*s", (int)strcspn(line, "\n"), line);
}

static void read_wait(struct job_view *job, int rank, const char *line)
{
	uint64_t awaited, firm, ms = 0, receives = 0;

	if (!take_number(&line, ' ', (uint64_t)job->size - 1, &awaited) ||
	    !take_number(&line, ' ', 1, &firm))
		return;
	if (take_number(&line, ' ', UINT64_MAX, &ms))
		take_number(&line, ' ', 1, &receives);
	job->waits[job->wait_count++] = (struct wait){rank, (int)awaited, firm, receives, ms};
	job->ranks[rank].waits = job->ranks[awaited].awaited = true;
}

/* Without a `group` line, as from an earlier release, the socket's name has the numbers. */
static struct numbering numbering_of(const struct server *server)
{
	const char *lines = server->answer, *line = next_line(&lines, "group");
	struct numbering group;

	if (line && take_number(&line, ' ', UINT64_MAX, &group.id) &&
	    take_number(&line, ' ', JOB_RANKS_MAX, &group.size) && group.size &&
	    take_number(&line, ' ', group.size - 1, &group.rank) &&
	    take_number(&line, ' ', 1, &group.out))
		return group;
	return (struct numbering){.size = (uint64_t)server->size, .rank = (uint64_t)server->rank};
}

static bool answers_in(const struct server *server, struct numbering group)
{
	struct numbering own = numbering_of(server);

	return server->answer && own.id == group.id && own.size == group.size;
}

/* Ranks differ during a recovery, and an evicted one stays behind. So this takes the group of a
 * majority, if there is one, among the ranks that answer and are still in the job. */
static struct numbering choose_group(const struct server *servers, size_t count)
{
	struct numbering chosen = numbering_of(servers);
	size_t lead = 0;

	for (const struct server *server = servers; server < servers + count; server++) {
		if (!server->answer || numbering_of(server).out)
			continue;
		if (lead == 0)
			chosen = numbering_of(server);
		lead = answers_in(server, chosen) ? lead + 1 : lead - 1;
	}
	return chosen;
}

/* Finds the rank of a process that has not stated one in this group, from the process ids that the
 * members have given. Its socket's name has only its first rank. */
static int place_of(struct job_view *job, const struct server *server)
{
	const struct rank_status *first =
		server->size == job->members ? &job->ranks[server->rank] : NULL;

	if (first && !first->server && (!first->pid || first->pid == (uint64_t)server->own_pid))
		return server->rank;
	for (int rank = 0; rank < job->members; rank++)
		if (!job->ranks[rank].server && job->ranks[rank].pid == (uint64_t)server->own_pid)
			return rank;
	return job->size++;
}

static void read_own_lines(struct rank_status *rank, const struct server *server)
{
	const char *lines = server->answer, *line;

	rank->server = server;
	rank->out = numbering_of(server).out;
	rank->pid = (uint64_t)server->pid;
	if ((line = next_line(&lines, "version")))
		take_number(&line, ' ', UINT16_MAX, &rank->other_version);
	lines = server->answer;
	read_self(rank, next_line(&lines, "self"));
	lines = server->answer;
	rank->has_work = next_line(&lines, "work");
	lines = server->answer;
	rank->in_loop = next_line(&lines, "loop");
}

static void read_answer(struct job_view *job, int rank, const struct server *server)
{
	const char *lines, *line;

	read_own_lines(&job->ranks[rank], server);
	for (lines = server->answer; (line = next_line(&lines, "peer"));)
		read_peer(job, line);
	lines = server->answer;
	for (int i = 0; i < WAITS_PER_RANK && (line = next_line(&lines, "wait")); i++)
		read_wait(job, rank, line);
}

/* Finds the ranks that wait in a cycle. It repeatedly removes each rank that waits for no remaining
 * rank, or that no remaining rank waits for. */
static bool find_cycles(struct job_view *job)
{
	enum {
		WAITS = 1,
		HOLDS_UP = 2
	};
	uint8_t *marks = malloc((size_t)job->size);

	if (!marks)
		return false;
	for (int rank = 0; rank < job->size; rank++)
		job->ranks[rank].in_cycle = job->ranks[rank].waits;
	for (bool struck = true; struck;) {
		memset(marks, 0, (size_t)job->size);
		for (const struct wait *at = job->waits; at < job->waits + job->wait_count; at++) {
			if (!at->firm || !job->ranks[at->rank].in_cycle ||
			    !job->ranks[at->awaited].in_cycle)
				continue;
			marks[at->rank] |= WAITS;
			marks[at->awaited] |= HOLDS_UP;
		}
		struck = false;
		for (int rank = 0; rank < job->size; rank++) {
			struck |= job->ranks[rank].in_cycle && marks[rank] != (WAITS | HOLDS_UP);
			job->ranks[rank].in_cycle = marks[rank] == (WAITS | HOLDS_UP);
		}
	}
	free(marks);
	return true;
}

bool job_view_read(struct job_view *job, const struct server *servers, size_t count)
{
	struct numbering group = choose_group(servers, count);

	*job = (struct job_view){.servers = servers,
				 .server_count = count,
				 .members = (int)group.size,
				 .size = (int)group.size,
				 .ranks = calloc(group.size + count, sizeof(struct rank_status)),
				 .waits = calloc(count, WAITS_PER_RANK * sizeof(struct wait))};
	if (!job->ranks || !job->waits)
		return false;
	for (size_t rank = 0; rank < group.size + count; rank++)
		job->ranks[rank].presence = PRESENCE_UNKNOWN;
	for (const struct server *server = servers; server < servers + count; server++)
		if (answers_in(server, group))
			read_answer(job, (int)numbering_of(server).rank, server);
	for (const struct server *server = servers; server < servers + count; server++)
		if (!answers_in(server, group))
			read_own_lines(&job->ranks[place_of(job, server)], server);
	return find_cycles(job);
}

void job_view_free(struct job_view *job)
{
	free(job->ranks);
	free(job->waits);
}
