/* Finds desks in the kernel's list of Unix sockets, by their names, which diag/status_server.c
 * gives them: tutti-desk-USER-JOB-SIZE-RANK-PID. Nothing is connected to here. */
#include "tools/doctor/doctor.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "tutti-desk-"

enum {
	ANCESTORS_MAX = 64
};

bool take_number(const char **text, char separator, uint64_t max, uint64_t *number)
{
	const char *at = *text;

	for (*number = 0; *at >= '0' && *at <= '9'; at++)
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, *at - '0', number))
			return false;
	if (at == *text || *number > max || (*at != separator && *at != '\n' && *at))
		return false;
	*text = at + (*at == separator);
	return true;
}

char process_state(pid_t pid, pid_t *parent)
{
	char path[32], line[512] = "";
	uint64_t number;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
	fclose(file);

	const char *name_end = strrchr(line, ')'); /* "pid (name) state parent" */
	const char *rest = name_end && strlen(name_end) > 4 ? name_end + 4 : "";
	if (!name_end || !take_number(&rest, ' ', INT_MAX, &number))
		return 0;
	if (parent)
		*parent = (pid_t)number;
	return name_end[2];
}

static bool is_at_or_below(pid_t pid, pid_t ancestor)
{
	for (int i = 0; i < ANCESTORS_MAX && pid != ancestor; i++)
		if (!process_state(pid, &pid))
			return false;
	return pid == ancestor;
}

static bool read_name(const char *line, struct desk *desk)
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
	*desk = (struct desk){.job = job, .size = (int)size, .rank = (int)rank, .pid = (pid_t)pid};
	snprintf(desk->name, sizeof(desk->name), "%.*s", (int)strcspn(name, "\n"), name);
	return true;
}

/* A desk is listed again for each connection that it has. */
static bool is_known(const struct desks *desks, const struct desk *desk)
{
	for (size_t i = 0; i < desks->count; i++)
		if (strcmp(desks->all[i].name, desk->name) == 0)
			return true;
	return false;
}

static int by_job_and_rank(const void *first, const void *second)
{
	const struct desk *a = first, *b = second;

	return a->job != b->job ? (a->job > b->job) - (a->job < b->job) : a->rank - b->rank;
}

static void keep_jobs_of(struct desks *desks, pid_t pid)
{
	size_t kept = 0;

	for (size_t first = 0, end = 0; first < desks->count; first = end) {
		bool wanted = false;

		for (; end < desks->count && desks->all[end].job == desks->all[first].job; end++)
			wanted = wanted || is_at_or_below(desks->all[end].pid, pid);
		if (!wanted)
			continue;
		memmove(desks->all + kept, desks->all + first, (end - first) * sizeof(struct desk));
		kept += end - first;
	}
	desks->count = kept;
}

bool desks_find(struct desks *desks, pid_t pid)
{
	*desks = (struct desks){.all = calloc(DESKS_MAX, sizeof(struct desk))};

	FILE *sockets = desks->all ? fopen("/proc/net/unix", "re") : NULL;
	char line[512];
	struct desk desk;
	bool fit = true;

	if (!sockets) {
		perror("tutti doctor: cannot read /proc/net/unix");
		return false;
	}
	while (fit && fgets(line, sizeof(line), sockets)) {
		if (!read_name(line, &desk) || is_known(desks, &desk))
			continue;
		fit = desks->count < DESKS_MAX;
		if (fit)
			desks->all[desks->count++] = desk;
	}
	fclose(sockets);
	if (!fit)
		fprintf(stderr,
			"tutti doctor: only the first %d ranks on this host are looked at\n",
			DESKS_MAX);
	qsort(desks->all, desks->count, sizeof(struct desk), by_job_and_rank);
	if (pid)
		keep_jobs_of(desks, pid);
	return true;
}

void desks_free(struct desks *desks)
{
	for (size_t i = 0; i < desks->count; i++) {
		free(desks->all[i].answer);
		free(desks->all[i].dump);
	}
	free(desks->all);
}
