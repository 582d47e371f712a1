/* Finds rank 0 under plain srun, which offers no KVS. The ranks derive a port from the job and step
 * numbers, and guess that rank 0 is on the first node of the step's list. If it is not, they try
 * the other nodes. scontrol supplies the address of a node that is not in DNS. */
#include "net/bootstrap/launchers/slurm.h"

#include "runtime/base/standard_files.h"
#include "runtime/base/text.h"
#include "runtime/config/parse.h"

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

/* Ports for Slurm's steps, below those that Linux hands out by itself. The stride keeps the first
 * steps of neighbouring jobs apart. */
enum {
	SLURM_PORT_FIRST = 20000,
	SLURM_PORT_COUNT = 9001,
	SLURM_PORT_STRIDE = 61
};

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

/* Asks scontrol for the NodeAddr of each node, since a node's name need not be a host name. */
static void find_addresses(const char *nodes,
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

void slurm_extend_search(struct connector *connector, const struct settings *settings)
{
	static const struct node_directory slurm = {slurm_node_at, find_addresses};

	connector->nodes = settings->slurm_nodes;
	connector->directory = settings->slurm_nodes[0] ? &slurm : NULL;
}

void slurm_name_job(char name[JOB_NAME_SIZE])
{
	const char *step = env_text("SLURM_STEP_ID");

	(void)snprintf(name, JOB_NAME_SIZE, "%s%s%s", env_text("SLURM_JOB_ID"), step[0] ? "." : "",
		       step);
}

/* Ranks fill a range that the user has set from its start, so this takes the upper half. */
static int slurm_port(struct port_range ports, unsigned number)
{
	if (!ports.first)
		return SLURM_PORT_FIRST + (int)(number % SLURM_PORT_COUNT);
	return ports.last - (int)(number % (unsigned)((ports.last - ports.first) / 2 + 1));
}

static bool list_has_node(const char *list, const char *node)
{
	char name[HOST_NAME_SIZE];

	for (size_t i = 0; i < WORLD_SIZE_MAX && slurm_node_at(list, i, name); i++)
		if (strcmp(name, node) == 0)
			return true;
	return false;
}

/* The step's list is sorted, so rank 0 is on its first node only as a rule. In a heterogeneous job
 * it is in the first component. Where this guess is wrong, the connector searches the list. */
static bool guess_master_node(struct settings *settings, const char *nodes)
{
	const char *guesses[] = {settings->rank == 0 ? env_text("SLURMD_NODENAME") : "",
				 env_text("SLURM_JOB_NODELIST_HET_GROUP_0"),
				 env_text("SLURM_JOB_NODELIST_PACK_GROUP_0")};

	for (size_t i = 0; i < LENGTH(guesses); i++)
		if (slurm_node_at(guesses[i], 0, settings->master_addr) &&
		    list_has_node(nodes, settings->master_addr))
			return true;
	return slurm_node_at(nodes, 0, settings->master_addr);
}

/* If two steps get the same port, the job's name still tells them apart. */
tutti_status slurm_complete(struct settings *settings, struct error *error)
{
	unsigned job = (unsigned)env_number("SLURM_JOB_ID");
	unsigned step = (unsigned)env_number("SLURM_STEP_ID");
	const char *nodes = env_text("SLURM_STEP_NODELIST");

	if (settings->store || settings->broadcast || settings->path[0])
		return TUTTI_OK;
	if (!settings->master_port)
		settings->master_port = slurm_port(settings->ports, job * SLURM_PORT_STRIDE + step);
	if (settings->master_addr[0])
		return TUTTI_OK;
	if (settings->one_host) {
		(void)snprintf(settings->master_addr, sizeof(settings->master_addr), "localhost");
		return TUTTI_OK;
	}
	if (!guess_master_node(settings, nodes))
		return error_set(
			error, TUTTI_INVALID,
			"SLURM_STEP_NODELIST is '%.80s', which does not begin with a host; "
			"set MASTER_ADDR to rank 0's",
			nodes);
	(void)snprintf(settings->slurm_nodes, sizeof(settings->slurm_nodes), "%s", nodes);
	return TUTTI_OK;
}

void slurm_note_master(struct settings *settings)
{
	union address literal;

	if (!settings->slurm_nodes[0] && !address_parse(&literal, settings->master_addr, 0) &&
	    list_has_node(env_text("SLURM_JOB_NODELIST"), settings->master_addr))
		memcpy(settings->slurm_nodes, settings->master_addr, HOST_NAME_SIZE);
}
