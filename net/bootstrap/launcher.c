/* The table of launchers, and what has to be worked out for Slurm when it offers no board. */
#include "net/bootstrap/launcher.h"

#include "net/bootstrap/board.h"
#include "net/bootstrap/slurm.h"
#include "net/socket/address.h"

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
	void (*name_job)(char name[JOB_NAME_SIZE]);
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

/* Another PMIx server, such as prterun's, may run inside a step. */
static bool has_slurms_pmix(const struct settings *settings)
{
	const char *namespace = variable("PMIX_NAMESPACE");

	(void)settings;
	return !namespace[0] || strncmp(namespace, "slurm.", strlen("slurm.")) == 0;
}

static bool has_pmi_port(const struct settings *settings)
{
	(void)settings;
	return variable("PMI_PORT")[0];
}

static void name_by_pmix(char name[JOB_NAME_SIZE])
{
	(void)snprintf(name, JOB_NAME_SIZE, "%s", variable("PMIX_NAMESPACE"));
}

/* A batch script has a job, and no step. */
static void name_by_slurm(char name[JOB_NAME_SIZE])
{
	const char *step = variable("SLURM_STEP_ID");

	(void)snprintf(name, JOB_NAME_SIZE, "%s%s%s", variable("SLURM_JOB_ID"), step[0] ? "." : "",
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
	const char *guesses[] = {settings->rank == 0 ? variable("SLURMD_NODENAME") : "",
				 variable("SLURM_JOB_NODELIST_HET_GROUP_0"),
				 variable("SLURM_JOB_NODELIST_PACK_GROUP_0")};

	for (size_t i = 0; i < LENGTH(guesses); i++)
		if (slurm_node_at(guesses[i], 0, settings->master_addr) &&
		    list_has_node(nodes, settings->master_addr))
			return true;
	return slurm_node_at(nodes, 0, settings->master_addr);
}

/* The job's name keeps two steps apart that happen on the same port. */
static tutti_status complete_slurm(struct settings *settings, struct error *error)
{
	unsigned job = (unsigned)number_in("SLURM_JOB_ID");
	unsigned step = (unsigned)number_in("SLURM_STEP_ID");
	const char *nodes = variable("SLURM_STEP_NODELIST");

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

/* Launchers nest, and a process inherits the variables of all. The usual inner ones come first. */
static const struct launcher launchers[] = {
	{"torchrun", "RANK", "WORLD_SIZE", agent_has_the_port, "LOCAL_WORLD_SIZE",
	 .complete = complete_torchrun},
	{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
	 .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .board = &board_pmix, .mpi = "openmpi",
	 .name_job = name_by_pmix},
	{"mpiexec", "PMI_RANK", "PMI_SIZE", is_not_slurms_pmi, "MPI_LOCALNRANKS",
	 .board = &board_pmi, .mpi = "mpich", .name_job = pmi_name_job},
	{"mpiexec -pmi-port", "PMI_ID", .applies = has_pmi_port},
	{"srun --mpi=pmi2", "PMI_RANK", "PMI_SIZE", has_unused_pmi, "SLURM_STEP_TASKS_PER_NODE",
	 .board = &board_pmi, .mpi = "mpich", .name_job = name_by_slurm},
	{"srun --mpi=pmix", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", has_slurms_pmix,
	 "SLURM_STEP_TASKS_PER_NODE", .board = &board_pmix, .mpi = "openmpi",
	 .name_job = name_by_slurm},
	{"a PMIx launcher", "PMIX_RANK", .board = &board_pmix, .name_job = name_by_pmix},
	{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .local_size = "SLURM_STEP_TASKS_PER_NODE",
	 .complete = complete_slurm, .name_job = name_by_slurm},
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

/* The innermost launcher names the job, whether or not the rank and the size are its own. */
static void name_job(struct settings *settings)
{
	const struct launcher *launcher = find_launcher(&(struct settings){.rank = NO_RANK});

	(void)snprintf(settings->job, sizeof(settings->job), "%s", variable("TORCHELASTIC_RUN_ID"));
	if (!settings->job[0])
		(launcher && launcher->name_job ? launcher->name_job
						: name_by_slurm)(settings->job);
}

static tutti_status follow(const struct launcher *launcher, struct settings *settings,
			   struct error *error)
{
	if (read_world(launcher, settings, error) != TUTTI_OK)
		return error->status;
	settings->launcher = launcher->name;
	settings->launched_here = number_in(launcher->local_size) == settings->size &&
				  number_in(launcher->size) == settings->size;
	/* The program's own store or broadcast may bring in ranks of another launcher. */
	settings->one_host = settings->launched_here && !settings->interfaces.count &&
			     !settings->store && !settings->broadcast;
	if (!settings->master_addr[0] || !settings->master_port)
		settings->board = launcher->board;
	return launcher->complete ? launcher->complete(settings, error) : TUTTI_OK;
}

/* A variable that shows this process to be one of several, from `least` on. */
struct sign {
	const char *variable;
	long long least;
	bool may_be_outer;
};

/* A world of one that nobody has asked for would give every process a result of its own. An MPI
 * launcher that has started one process overrules those that it may run inside, such as Slurm. */
static tutti_status check_alone(const struct launcher *launcher, const struct settings *settings,
				struct error *error)
{
	static const struct sign signs[] = {
		{"OMPI_COMM_WORLD_SIZE", 2, false},
		{"PMI_SIZE", 2, true},
		{"MPI_LOCALNRANKS", 2, false},
		{"MV2_COMM_WORLD_SIZE", 2, false},
		{"FLUX_JOB_SIZE", 2, true},
		{"JSM_NAMESPACE_SIZE", 2, false},
		{"PALS_LOCAL_SIZE", 2, false},
		{"LOCAL_WORLD_SIZE", 2, true},
		{"SLURM_STEP_NUM_TASKS", 2, true},
		{"OMPI_COMM_WORLD_RANK", 1, false},
		{"PMIX_RANK", 1, true},
		{"PMI_RANK", 1, true},
		{"PALS_RANKID", 1, false},
		{"ALPS_APP_PE", 1, false},
		{"SLURM_PROCID", 1, true},
	};
	bool under_mpi = launcher && launcher->name_job && launcher->name_job != name_by_slurm;
	const struct launcher *found = find_launcher(&(struct settings){.rank = NO_RANK});

	if (found && !found->size)
		return error_set(
			error, TUTTI_INVALID,
			"%s is set, and %s does not tell the size, but RANK and WORLD_SIZE make "
			"this process a world of one; unset RANK, and set WORLD_SIZE to the "
			"number of ranks, or to 1 for processes that work alone",
			found->rank, found->name);
	for (const struct sign *at = signs; at < signs + LENGTH(signs); at++)
		if (number_in(at->variable) >= at->least && !(at->may_be_outer && under_mpi))
			return error_set(
				error, TUTTI_INVALID,
				"%s is %lld, so a launcher has started several ranks, but %s; set "
				"RANK and WORLD_SIZE for each, or only WORLD_SIZE=1 for processes "
				"that "
				"work alone",
				at->variable, number_in(at->variable),
				launcher || !settings->size ? "this process would be a world of one"
							    : "RANK and WORLD_SIZE make this "
							      "process a world of one (unset both "
							      "to follow the launcher)");
	return TUTTI_OK;
}

/* Batch scripts often take MASTER_ADDR from the job's list of nodes, which may hold aliases. */
static void note_slurm_master(struct settings *settings)
{
	union address literal;

	if (!settings->slurm_nodes[0] && !address_parse(&literal, settings->master_addr, 0) &&
	    list_has_node(variable("SLURM_JOB_NODELIST"), settings->master_addr))
		memcpy(settings->slurm_nodes, settings->master_addr, HOST_NAME_SIZE);
}

tutti_status launcher_complete(struct settings *settings, struct error *error)
{
	if (settings->alone)
		return TUTTI_OK;

	const struct launcher *launcher = settings->size == 1 ? NULL : find_launcher(settings);
	if (launcher && follow(launcher, settings, error) != TUTTI_OK)
		return error->status;
	if (settings->size == 1 || (!settings->size && settings->rank == NO_RANK))
		return check_alone(launcher, settings, error);
	if (!settings->job[0] && !settings->store && !settings->broadcast &&
	    !(settings->board && settings->board->channel == CHANNEL_PRIVATE && !settings->path[0]))
		name_job(settings);
	if (settings->master_addr[0])
		note_slurm_master(settings);
	return TUTTI_OK;
}
