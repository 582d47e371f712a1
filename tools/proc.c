/* Parses /proc/PID/stat. */
#include "tools/proc.h"

#include "tools/number.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DEPTH_MAX 256 /* the most ancestors that are examined */

char proc_state(pid_t pid, pid_t *parent)
{
	char path[32], line[512];
	uint64_t number;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
	fclose(file);

	/* The line begins "pid (name) state parent", and the name may contain any character. */
	const char *name_end = strrchr(line, ')');
	const char *rest = name_end && strlen(name_end) > 4 ? name_end + 4 : "";
	if (!name_end || !scan_number(&rest, INT_MAX, &number))
		return 0;
	if (parent)
		*parent = (pid_t)number;
	return name_end[2];
}

bool proc_descends_from(pid_t pid, pid_t ancestor)
{
	for (int depth = 0; pid > 1 && depth < DEPTH_MAX && proc_state(pid, &pid); depth++)
		if (pid == ancestor)
			return true;
	return false;
}
