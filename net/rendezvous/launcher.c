/* The table of launchers, and what has to be worked out for Slurm when it offers no board. */
#include "net/rendezvous/launcher.h"

#include "net/rendezvous/board.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Ports for Slurm's steps, below those that Linux hands out by itself. The stride keeps the first
 * steps of neighbouring jobs apart. */
enum {
	SLURM_PORT_FIRST = 20000,
	SLURM_PORT_COUNT = 9001,
	SLURM_PORT_STRIDE = 61
};

struct launcher {
	const char *name;
	const char *rank, *size; /* variables; it has started this process if those are set... */
	bool (*applies)(const struct settings *); /* ...and this, if there is one, agrees */
	const char *local_size;                   /* equal to the size if there is one host */
	const struct board_class *board;
	tutti_status (*complete)(struct settings *, struct error *);
	const char *mpi; /* the family of MPIs that usually runs under it, or NULL */
};

static const char *variable(const char *name)
{
	const char *text = name ? getenv(name) : NULL;

	return text ? text + strspn(text, " \t\r\n") : "";
}

/* -1 for anything but a whole number. */
static long long number_in(const char *name)
{
	const char *text = variable(name);
	char *end;
	long long number = strtoll(text, &end, 10);

	return end == text || end[strspn(end, " \t\r\n")] || number < 0 ? -1 : number;
}

static tutti_status read_number(int *out, const char *name, int min, int max, struct error *error)
{
	long long number = number_in(name);

	if (number < min || number > max)
		return error_set(error, TUTTI_INVALID,
				 "%s is '%.80s'; it must be a whole number from %d to %d", name,
				 variable(name), min, max);
	*out = (int)number;
	return TUTTI_OK;
}

/* A config with a port of its own means a meeting apart from torchrun's. */
static bool agent_has_the_port(const struct settings *settings)
{
	return strncasecmp(variable("TORCHELASTIC_USE_AGENT_STORE"), "true", 4) == 0 &&
	       settings->master_addr[0] && settings->master_port == number_in("MASTER_PORT");
}

static tutti_status complete_torchrun(struct settings *settings, struct error *error)
{
	(void)error;
	settings->board = &board_torch;
	if (!settings->job[0])
		(void)snprintf(settings->job, sizeof(settings->job), "%s",
			       variable("TORCHELASTIC_RUN_ID"));
	return TUTTI_OK;
}

static bool is_not_slurms_pmi(const struct settings *settings)
{
	(void)settings;
	return variable("MPI_LOCALRANKID")[0] || !variable("SLURM_STEP_NUM_TASKS")[0];
}

static bool has_unused_pmi(const struct settings *settings)
{
	(void)settings;
	return pmi_is_unused();
}

/* Of a list like "rack[2-3]node[08,11-14],login1", that is rack2node08. */
static bool copy_first_host(char host[HOST_NAME_SIZE], const char *list)
{
	size_t size = 0;

	while (*list && *list != ',') {
		bool is_range = *list == '[';
		const char *part = list + is_range;
		size_t length = is_range ? strspn(part, "0123456789") : strcspn(part, "[,");
		const char *last = is_range ? strchr(part, ']') : part + length - 1;

		if (!length || !last || size + length >= HOST_NAME_SIZE)
			return false;
		memcpy(host + size, part, length);
		size += length;
		list = last + 1;
	}
	host[size] = '\0';
	return size > 0;
}

/* Ranks fill a range that the user has set from its start, so this takes the upper half. */
static int slurm_port(struct port_range ports, unsigned number)
{
	if (!ports.first)
		return SLURM_PORT_FIRST + (int)(number % SLURM_PORT_COUNT);
	return ports.last - (int)(number % (unsigned)((ports.last - ports.first) / 2 + 1));
}

/* The job's name keeps two steps apart that happen on the same port. */
static tutti_status complete_slurm(struct settings *settings, struct error *error)
{
	unsigned job = (unsigned)number_in("SLURM_JOB_ID");
	unsigned step = (unsigned)number_in("SLURM_STEP_ID");
	const char *hosts = settings->one_host ? "localhost" : variable("SLURM_STEP_NODELIST");

	if (!settings->job[0])
		(void)snprintf(settings->job, sizeof(settings->job), "%u.%u", job, step);
	if (!settings->master_port)
		settings->master_port = slurm_port(settings->ports, job * SLURM_PORT_STRIDE + step);
	if (!settings->master_addr[0] && !copy_first_host(settings->master_addr, hosts))
		return error_set(
			error, TUTTI_INVALID,
			"SLURM_STEP_NODELIST is '%.80s', which does not begin with a host; "
			"set MASTER_ADDR to rank 0's",
			hosts);
	return TUTTI_OK;
}

/* Launchers nest, and a process inherits the variables of all. The usual inner ones come first. */
static const struct launcher launchers[] = {
	{"torchrun", "RANK", "WORLD_SIZE", agent_has_the_port, "LOCAL_WORLD_SIZE",
	 .complete = complete_torchrun},
	{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
	 .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .board = &board_pmix, .mpi = "openmpi"},
	{"mpiexec", "PMI_RANK", "PMI_SIZE", is_not_slurms_pmi, "MPI_LOCALNRANKS",
	 .board = &board_pmi, .mpi = "mpich"},
	{"srun --mpi=pmi2", "PMI_RANK", "PMI_SIZE", has_unused_pmi, "SLURM_STEP_TASKS_PER_NODE",
	 .board = &board_pmi, .mpi = "mpich"},
	{"srun --mpi=pmix", "PMIX_RANK", "SLURM_STEP_NUM_TASKS",
	 .local_size = "SLURM_STEP_TASKS_PER_NODE", .board = &board_pmix, .mpi = "openmpi"},
	{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .local_size = "SLURM_STEP_TASKS_PER_NODE",
	 .complete = complete_slurm},
	{"Kubernetes", .rank = "JOB_COMPLETION_INDEX"},
};

/* A rank that is given already rules out every launcher that would give another. */
static const struct launcher *find_launcher(const struct settings *settings)
{
	for (const struct launcher *at = launchers; at < launchers + LENGTH(launchers); at++)
		if (variable(at->rank)[0] && (!at->size || variable(at->size)[0]) &&
		    (settings->rank == NO_RANK || strcmp(at->rank, "RANK") == 0) &&
		    (!at->applies || at->applies(settings)))
			return at;
	return NULL;
}

struct mpi_launcher launcher_for_mpi(void)
{
	const struct launcher *found = find_launcher(&(struct settings){.rank = NO_RANK});

	if (!found || !found->mpi)
		return (struct mpi_launcher){0};
	return (struct mpi_launcher){found->name, found->mpi, number_in(found->size)};
}

static tutti_status read_world(const struct launcher *launcher, struct settings *settings,
			       struct error *error)
{
	if (!settings->size && !launcher->size)
		return error_set(error, TUTTI_INVALID,
				 "%s is set but WORLD_SIZE is not, and %s does not tell the size; "
				 "set it to the number of ranks, or to 1 for processes that work "
				 "alone",
				 launcher->rank, launcher->name);
	if (!settings->size &&
	    read_number(&settings->size, launcher->size, 1, WORLD_SIZE_MAX, error))
		return error->status;
	if (settings->rank != NO_RANK)
		return TUTTI_OK;
	return read_number(&settings->rank, launcher->rank, 0, settings->size - 1, error);
}

tutti_status launcher_complete(struct settings *settings, struct error *error)
{
	const struct launcher *launcher = settings->size == 1 ? NULL : find_launcher(settings);

	if (!launcher)
		return TUTTI_OK;
	if (read_world(launcher, settings, error) != TUTTI_OK)
		return error->status;
	settings->launcher = launcher->name;
	settings->one_host =
		!settings->interfaces.count && number_in(launcher->local_size) == settings->size;
	if (!settings->master_addr[0] || !settings->master_port)
		settings->board = launcher->board;
	return launcher->complete ? launcher->complete(settings, error) : TUTTI_OK;
}
