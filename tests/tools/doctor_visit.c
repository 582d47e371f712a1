/* Starts the doctor, and reads its report. */
#include "tests/tools/doctor_visit.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char *doctor_run(const char *const *arguments, int *exit_status)
{
	static char report[65536];
	const char *argv[8] = {TUTTI_COMMAND, "doctor"};
	posix_spawn_file_actions_t actions;
	int ends[2], status = -1;
	size_t length = 0;
	pid_t pid = 0;

	for (int i = 0; arguments[i]; i++)
		argv[2 + i] = arguments[i];
	CHECK_EQ(pipe2(ends, O_CLOEXEC), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	CHECK_EQ(posix_spawn(&pid, argv[0], &actions, NULL, (char *const *)argv, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	for (ssize_t got; (got = read(ends[0], report + length, sizeof(report) - 1 - length)) > 0;)
		length += (size_t)got;
	report[length] = '\0';
	close(ends[0]);
	CHECK_THAT(waitpid(pid, &status, 0) == pid && WIFEXITED(status), "status %d:\n%s", status,
		   report);
	*exit_status = WEXITSTATUS(status);
	return report;
}

const char *doctor_says(const char *const *arguments)
{
	int status;
	const char *report = doctor_run(arguments, &status);

	CHECK_THAT(status == 0 || status == 3, "status %d:\n%s", status, report);
	return report;
}

void check_json(const char *report)
{
	static const char script[] =
		"import json, os, sys; json.loads(os.fsencode(sys.argv[1]).decode())";
	const char *argv[] = {"python3", "-ISc", script, report, NULL};
	int status = -1;
	pid_t pid = 0;

	CHECK_EQ(posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ), 0);
	CHECK_THAT(waitpid(pid, &status, 0) == pid && status == 0, "no JSON:\n%s", report);
}

bool report_has(const char *report, const char *part)
{
	char pattern[256], line[8192];

	snprintf(pattern, sizeof(pattern), "*%s*", part);
	for (; *report; report = strchr(report, '\n') + 1) {
		snprintf(line, sizeof(line), "%.*s", (int)strcspn(report, "\n"), report);
		if (fnmatch(pattern, line, 0) == 0)
			return true;
	}
	return false;
}

const char *await_report(const char *option, const char *const *parts)
{
	int64_t deadline = now_ms() + 15000;
	char pid[16];

	snprintf(pid, sizeof(pid), "%d", getpid());
	for (;;) {
		const char *report = doctor_says((const char *const[]){pid, option, NULL});
		const char *const *missing = parts;

		while (*missing && report_has(report, *missing))
			missing++;
		if (!*missing)
			return report;
		CHECK_THAT(now_ms() < deadline, "no '%s' in:\n%s", *missing, report);
	}
}
