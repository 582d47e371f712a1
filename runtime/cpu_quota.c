/* Reads CPU quotas from the cgroup file systems, at the places where systemd and container runtimes
 * mount them. */
#include "runtime/cpu_quota.h"

#include "runtime/base/span.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The text is empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t capacity)
{
	char path[PATH_MAX];
	bool fits = snprintf(path, sizeof(path), "%s/%s", folder, name) < (int)sizeof(path);
	int fd = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t size = fd < 0 ? 0 : read(fd, text, capacity - 1);

	if (fd >= 0)
		close(fd);
	text[MAX(size, 0)] = '\0';
	return text;
}

/* cgroup v2 has "QUOTA PERIOD" or "max PERIOD" in one file. v1 has two files, and -1 for none. */
static int64_t quota_in(const char *folder, bool unified)
{
	char text[64], *rest;
	const char *name = unified ? "cpu.max" : "cpu.cfs_quota_us";
	int64_t quota = strtoll(read_text(folder, name, text, sizeof(text)), &rest, 10);

	if (quota <= 0 || quota > INT64_MAX / 1000)
		return CPU_QUOTA_NONE;

	int64_t period =
		strtoll(unified ? rest : read_text(folder, "cpu.cfs_period_us", text, sizeof(text)),
			NULL, 10);
	return period > 0 ? quota * 1000 / period : CPU_QUOTA_NONE;
}

/* Returns the lowest quota of `group` and its ancestors. A container without a cgroup namespace
 * mounts only its own subtree, while `group` is the host's path, so leading components of `group`
 * are dropped until the folder exists. */
static int64_t least_quota(const char *root, const char *mount, const char *group, bool unified)
{
	size_t top = strlen(root) + strlen(mount);
	int64_t least = CPU_QUOTA_NONE;
	char folder[PATH_MAX];
	struct stat status;

	for (group += strcmp(group, "/") == 0;; group = strchrnul(group + 1, '/')) {
		if (snprintf(folder, sizeof(folder), "%s%s%s", root, mount, group) <
			    (int)sizeof(folder) &&
		    stat(folder, &status) == 0)
			break;
		if (!*group)
			return least;
	}
	for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + top, '/')) {
		*end = '\0';

		int64_t quota = quota_in(folder, unified);
		least = MIN(least, quota);
	}
	return least;
}

static bool lists_cpu(char *controllers)
{
	for (const char *name; (name = strsep(&controllers, ","));)
		if (strcmp(name, "cpu") == 0)
			return true;
	return false;
}

/* Each line is "ID:CONTROLLERS:PATH", and version 2 lists no controllers. */
int64_t cpu_quota(const char *root)
{
	char text[2 * PATH_MAX], *lines = read_text(root, "proc/self/cgroup", text, sizeof(text));
	int64_t least = CPU_QUOTA_NONE;

	for (char *line; (line = strsep(&lines, "\n"));) {
		strsep(&line, ":");

		char *controllers = strsep(&line, ":");
		if (!line || line[0] != '/')
			continue;

		bool unified = !*controllers;
		if (!unified && !lists_cpu(controllers))
			continue;

		int64_t quota = least_quota(root, unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu",
					    line, unified);
		least = MIN(least, quota);
	}
	return least;
}
