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

static void read_answer(struct job_view *job, const struct server *server)
{
	struct rank_status *rank = &job->ranks[server->rank];
	const char *lines = server->answer, *line;

	rank->server = server;
	rank->pid = (uint64_t)server->pid;
	if ((line = next_line(&lines, "version")))
		take_number(&line, ' ', UINT16_MAX, &rank->other_version);
	lines = server->answer;
	read_self(rank, next_line(&lines, "self"));
	lines = server->answer;
	rank->has_work = next_line(&lines, "work");
	lines = server->answer;
	rank->in_loop = next_line(&lines, "loop");
	for (lines = server->answer; (line = next_line(&lines, "peer"));)
		read_peer(job, line);
	lines = server->answer;
	for (int i = 0; i < WAITS_PER_RANK && (line = next_line(&lines, "wait")); i++)
		read_wait(job, server->rank, line);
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
	*job = (struct job_view){.servers = servers,
				 .server_count = count,
				 .size = servers->size,
				 .ranks = calloc((size_t)servers->size, sizeof(struct rank_status)),
				 .waits = calloc(count, WAITS_PER_RANK * sizeof(struct wait))};
	if (!job->ranks || !job->waits)
		return false;
	for (int rank = 0; rank < job->size; rank++)
		job->ranks[rank].presence = PRESENCE_UNKNOWN;
	for (size_t i = 0; i < count; i++)
		if (servers[i].size == job->size)
			read_answer(job, &servers[i]);
	return find_cycles(job);
}

void job_view_free(struct job_view *job)
{
	free(job->ranks);
	free(job->waits);
}
