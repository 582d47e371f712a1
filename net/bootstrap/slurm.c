/* Expands Slurm's lists of nodes, and asks Slurm for their addresses. */
#include "net/bootstrap/slurm.h"

#include "runtime/base/standard_files.h"
#include "runtime/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NODES_MAX ((size_t)1 << 30) /* in one pattern, so that no count overflows */

/* Counts the numbers of ranges like "08,11-14]", and adds the one at `index` to `name`, unless
 * that is NULL. Returns 0 if they are malformed. */
static size_t read_ranges(const char *ranges, size_t index, struct text *name)
{
	size_t count = 0;

	for (char *end; isdigit((unsigned char)*ranges); ranges = end + 1) {
		size_t first = strtoul(ranges, &end, 10), last = first;
		int width = (int)(end - ranges);

		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		if (last < first || last >= NODES_MAX)
			return 0;
		if (name && index >= count && index - count <= last - first)
			text_add(name, "%0*zu", width, first + index - count);
		count += last - first + 1;
		if (*end != ',')
			return *end == ']' && count < NODES_MAX ? count : 0;
	}
	return 0;
}

/* Counts the names of the pattern at *list, and moves past it. Returns 0 if it is malformed. */
static size_t count_names(const char **list)
{
	const char *at = *list + strcspn(*list, "[,");
	size_t count = at > *list || *at == '[';

	for (; count && *at == '['; at += strcspn(at, "[,")) {
		count *= read_ranges(at + 1, 0, NULL);
		if (!count || count >= NODES_MAX)
			return 0;
		at = strchr(at, ']') + 1;
	}
	*list = at + (*at == ',');
	return count;
}

/* The pattern has `count` names, and its last range varies fastest. */
static void spell_name(const char *pattern, size_t count, size_t index, struct text *name)
{
	for (const char *at = pattern;; at = strchr(at, ']') + 1) {
		size_t length = strcspn(at, "[,");

		text_add(name, "%.*s", (int)length, at);
		at += length;

		size_t numbers = *at == '[' ? read_ranges(at + 1, 0, NULL) : 0;
		if (!numbers || numbers > count)
			return;
		count /= numbers;
		read_ranges(at + 1, index / count % numbers, name);
	}
}

bool slurm_node_at(const char *list, size_t index, char name[HOST_NAME_SIZE])
{
	struct text text = {.data = name, .size = HOST_NAME_SIZE};

	name[0] = '\0';
	for (;;) {
		const char *pattern = list;
		size_t count = count_names(&list);

		if (!count)
			return false;
		if (index < count) {
			spell_name(pattern, count, index, &text);
			return text.length < HOST_NAME_SIZE;
		}
		index -= count;
	}
}

/* Returns 0 or an errno. */
static int start_scontrol(const char *nodes, int output, pid_t *pid)
{
	const char *arguments[] = {"scontrol", "--oneliner", "show", "node", nodes, NULL};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawn_file_actions_init(&files);

	int code = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	if (!code)
		code = posix_spawnp(pid, arguments[0], &files, &attributes, (char **)arguments,
				    environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return code;
}

void slurm_find_addresses(const char *nodes,
			  void (*found)(const char *node, const char *address, void *arg),
			  void *arg)
{
	char word[HOST_NAME_SIZE], node[HOST_NAME_SIZE] = "", address[HOST_NAME_SIZE];
	int ends[2];
	pid_t pid;

	standard_files_reserve();
	if (pipe2(ends, O_CLOEXEC))
		return;

	FILE *output = fdopen(ends[0], "r");
	bool started = output && start_scontrol(nodes, ends[1], &pid) == 0;

	close(ends[1]);
	while (started && fscanf(output, "%255s", word) == 1)
		if (sscanf(word, "NodeName=%255s", node) != 1 &&
		    sscanf(word, "NodeAddr=%255s", address) == 1)
			found(node, address, arg);
	if (output)
		(void)fclose(output);
	else
		close(ends[0]);
	if (started)
		waitpid(pid, NULL, 0);
}
