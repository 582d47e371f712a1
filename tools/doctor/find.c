/* Finds status servers in the kernel's list of Unix sockets, without connecting to them.
 * diag/status_server.c names each socket PREFIX followed by USER-JOB-SIZE-RANK-PID. */
#include "tools/doctor/doctor.h"

#include "tools/number.h"
#include "tools/proc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "tutti-desk-"

bool take_number(const char **text, char separator, uint64_t max, uint64_t *number)
{
	const char *at = *text;

	if (!scan_number(&at, max, number) || (*at != separator && *at != '\n' && *at))
		return false;
	*text = at + (*at == separator);
	return true;
}

static bool read_name(const char *line, struct server *server)
{
	const char *name = strstr(line, " @" PREFIX);
	uint64_t user, job, size, rank, pid;

	if (!name)
		return false;
	name += strlen(" @");

	const char *at = name + strlen(PREFIX);
	if (!take_number(&at, '-', UINT_MAX, &user) || user != geteuid() ||
	    !take_number(&at, '-', UINT64_MAX, &job) ||
	    !take_number(&at, '-', JOB_RANKS_MAX, &size) ||
	    !take_number(&at, '-', JOB_RANKS_MAX, &rank) || rank >= size ||
	    !take_number(&at, '\n', INT_MAX, &pid))
		return false;
	*server = (struct server){.job = job,
				  .size = (int)size,
				  .rank = (int)rank,
				  .pid = (pid_t)pid,
				  .own_pid = (pid_t)pid,
				  .wanted = true};
	snprintf(server->name, sizeof(server->name), "%.*s", (int)strcspn(name, "\n"), name);
	return true;
}

/* The kernel lists a server's name again for each of its connections. */
static bool is_known(const struct server_list *servers, const struct server *server)
{
	for (size_t i = 0; i < servers->count; i++)
		if (strcmp(servers->all[i].name, server->name) == 0)
			return true;
	return false;
}

static int by_job_and_rank(const void *first, const void *second)
{
	const struct server *a = first, *b = second;

	return a->job != b->job ? (a->job > b->job) - (a->job < b->job) : a->rank - b->rank;
}

static void keep_jobs_of(struct server_list *servers, pid_t pid)
{
	size_t kept = 0;

	for (size_t first = 0, end = 0; first < servers->count; first = end) {
		bool wanted = false;

		for (; end < servers->count && servers->all[end].job == servers->all[first].job;
		     end++) {
			struct server *server = &servers->all[end];

			server->wanted = server->pid == pid || proc_descends_from(server->pid, pid);
			wanted |= server->wanted;
		}
		if (!wanted)
			continue;
		memmove(servers->all + kept, servers->all + first,
			(end - first) * sizeof(struct server));
		kept += end - first;
	}
	servers->count = kept;
}

bool servers_find(struct server_list *servers, pid_t pid)
{
	*servers = (struct server_list){.all = calloc(SERVERS_MAX, sizeof(struct server))};

	FILE *sockets = servers->all ? fopen("/proc/net/unix", "re") : NULL;
	char line[512];
	struct server server;
	bool fit = true;

	if (!sockets) {
		perror("tutti doctor: cannot read /proc/net/unix");
		return false;
	}
	while (fit && fgets(line, sizeof(line), sockets)) {
		if (!read_name(line, &server) || is_known(servers, &server))
			continue;
		fit = servers->count < SERVERS_MAX;
		if (fit)
			servers->all[servers->count++] = server;
	}
	fclose(sockets);
	if (!fit)
		fprintf(stderr,
			"tutti doctor: only the first %d ranks on this host are looked at\n",
			SERVERS_MAX);
	qsort(servers->all, servers->count, sizeof(struct server), by_job_and_rank);
	if (pid)
		keep_jobs_of(servers, pid);
	return true;
}

void servers_free(struct server_list *servers)
{
	for (size_t i = 0; i < servers->count; i++) {
		free(servers->all[i].answer);
		free(servers->all[i].dump);
	}
	free(servers->all);
}
