/* Determines the rank, the size and the way to rank 0, from the settings and from a table of
 * launchers, each recognized by the variables that it sets. */
#include "net/bootstrap/launchers/launcher.h"

#include "net/bootstrap/kvs/kvs.h"
#include "net/bootstrap/launchers/slurm.h"
#include "runtime/config/parse.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

struct launcher {
	const char *name;
	const char *rank, *size; /* variables; it has started this process if those are set... */
	bool (*applies)(void);   /* ...and this, if there is one, agrees */
	const char *local_size;  /* equal to the size if there is one host */
	const struct kvs_class *kvs;
	tutti_status (*complete)(struct settings *, struct error *);
	const char *mpi; /* the family of MPIs that usually runs under it, or NULL */
	void (*name_job)(char name[JOB_NAME_SIZE]);
};

static tutti_status read_number(int *out, const char *name, int min, int max, struct error *error)
{
	long long number = env_number(name);

	if (number < min || number > max)
		return error_set(error, TUTTI_INVALID,
				 "%s is '%.80s'; it must be a whole number from %d to %d", name,
				 env_text(name), min, max);
	*out = (int)number;
	return TUTTI_OK;
}

/* If the config names a port of its own, the ranks do not use torchrun's store. */
static bool uses_torchruns_store(const struct settings *settings)
{
	return env_text("RANK")[0] && env_text("WORLD_SIZE")[0] &&
	       strncasecmp(env_text("TORCHELASTIC_USE_AGENT_STORE"), "true", 4) == 0 &&
	       settings->master_addr[0] && settings->master_port == env_number("MASTER_PORT");
}

static bool is_not_slurms_pmi(void)
{
	return env_text("MPI_LOCALRANKID")[0] || !env_text("SLURM_STEP_NUM_TASKS")[0];
}

/* Another PMIx server, such as prterun's, may run inside a step. */
static bool has_slurms_pmix(void)
{
	const char *namespace = env_text("PMIX_NAMESPACE");

	return !namespace[0] || strncmp(namespace, "slurm.", strlen("slurm.")) == 0;
}

static bool has_pmi_port(void)
{
	return env_text("PMI_PORT")[0];
}

static void name_by_pmix(char name[JOB_NAME_SIZE])
{
	(void)snprintf(name, JOB_NAME_SIZE, "%s", env_text("PMIX_NAMESPACE"));
}

static const struct launcher torchrun = {"torchrun", "RANK", "WORLD_SIZE",
					 .local_size = "LOCAL_WORLD_SIZE", .kvs = &kvs_torchrun};

/* Launchers nest, and a process inherits the variables of all. The usual inner ones come first. */
static const struct launcher launchers[] = {
	{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
	 .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .kvs = &kvs_pmix, .mpi = "openmpi",
	 .name_job = name_by_pmix},
	{"mpiexec", "PMI_RANK", "PMI_SIZE", is_not_slurms_pmi, "MPI_LOCALNRANKS", .kvs = &kvs_pmi,
	 .mpi = "mpich", .name_job = pmi_name_job},
	{"mpiexec -pmi-port", "PMI_ID", .applies = has_pmi_port},
	{"srun --mpi=pmi2", "PMI_RANK", "PMI_SIZE", pmi_is_unused, "SLURM_STEP_TASKS_PER_NODE",
	 .kvs = &kvs_pmi, .mpi = "mpich", .name_job = slurm_name_job},
	{"srun --mpi=pmix", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", has_slurms_pmix,
	 "SLURM_STEP_TASKS_PER_NODE", .kvs = &kvs_pmix, .mpi = "openmpi",
	 .name_job = slurm_name_job},
	{"a PMIx launcher", "PMIX_RANK", .kvs = &kvs_pmix, .name_job = name_by_pmix},
	{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .local_size = "SLURM_STEP_TASKS_PER_NODE",
	 .complete = slurm_complete, .name_job = slurm_name_job},
	{"Kubernetes", .rank = "JOB_COMPLETION_INDEX"},
};

static const struct launcher *find_launcher(void)
{
	for (const struct launcher *at = launchers; at < launchers + LENGTH(launchers); at++)
		if (env_text(at->rank)[0] && (!at->size || env_text(at->size)[0]) &&
		    (!at->applies || at->applies()))
			return at;
	return NULL;
}

struct mpi_launcher launcher_for_mpi(void)
{
	const struct launcher *found = find_launcher();

	if (!found || !found->mpi)
		return (struct mpi_launcher){0};
	return (struct mpi_launcher){found->name, found->mpi, env_number(found->size)};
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
	return read_number(&settings->rank, launcher->rank, 0,
			   (settings_are_elastic(settings) ? WORLD_SIZE_MAX : settings->size) - 1,
			   error);
}

/* The innermost launcher names the job, whether or not the rank and the size are its own. */
static void name_job(struct settings *settings)
{
	const struct launcher *launcher = find_launcher();

	(void)snprintf(settings->job, sizeof(settings->job), "%s", env_text("TORCHELASTIC_RUN_ID"));
	if (!settings->job[0])
		(launcher && launcher->name_job ? launcher->name_job
						: slurm_name_job)(settings->job);
}

static tutti_status follow(const struct launcher *launcher, struct settings *settings,
			   struct error *error)
{
	if (read_world(launcher, settings, error) != TUTTI_OK)
		return error->status;
	settings->launcher = launcher->name;
	settings->launched_here = env_number(launcher->local_size) == settings->size &&
				  env_number(launcher->size) == settings->size;
	/* The program's own store or broadcast may bring in ranks of another launcher. */
	settings->one_host = settings->launched_here && !settings->interfaces.count &&
			     !settings->store && !settings->broadcast;
	if (!settings->master_addr[0] || !settings->master_port || launcher->kvs == &kvs_torchrun)
		settings->kvs = launcher->kvs;
	return launcher->complete ? launcher->complete(settings, error) : TUTTI_OK;
}

/* A variable that shows this process to be one of several, from `least` on. */
struct rank_hint {
	const char *variable;
	long long least;
	bool may_be_outer;
};

/* A world of one that nobody has asked for would give every process a result of its own. An MPI
 * launcher that has started one process overrules those that it may run inside, such as Slurm. */
static tutti_status check_alone(const struct launcher *launcher, const struct settings *settings,
				struct error *error)
{
	static const struct rank_hint hints[] = {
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
	bool under_mpi = launcher && launcher->name_job && launcher->name_job != slurm_name_job;
	const struct launcher *found = find_launcher();

	if (found && !found->size)
		return error_set(
			error, TUTTI_INVALID,
			"%s is set, and %s does not tell the size, but RANK and WORLD_SIZE make "
			"this process a world of one; unset RANK, and set WORLD_SIZE to the "
			"number of ranks, or to 1 for processes that work alone",
			found->rank, found->name);
	for (const struct rank_hint *at = hints; at < hints + LENGTH(hints); at++)
		if (env_number(at->variable) >= at->least && !(at->may_be_outer && under_mpi))
			return error_set(
				error, TUTTI_INVALID,
				"%s is %lld, so a launcher has started several ranks, but %s; set "
				"RANK and WORLD_SIZE for each, or only WORLD_SIZE=1 for processes "
				"that work alone",
				at->variable, env_number(at->variable),
				launcher || !settings->size ? "this process would be a world of one"
							    : "RANK and WORLD_SIZE make this "
							      "process a world of one (unset both "
							      "to follow the launcher)");
	return TUTTI_OK;
}

static tutti_status complete_settings(struct settings *settings, struct error *error)
{
	if (settings->alone && !settings_are_elastic(settings))
		return TUTTI_OK;

	/* If the rank is already set, only torchrun can match, since it sets RANK itself. */
	const struct launcher *launcher = settings->size == 1              ? NULL
					  : uses_torchruns_store(settings) ? &torchrun
					  : settings->rank == NO_RANK      ? find_launcher()
									   : NULL;
	if (launcher && follow(launcher, settings, error) != TUTTI_OK)
		return error->status;
	if (!settings_are_elastic(settings) &&
	    (settings->size == 1 || (!settings->size && settings->rank == NO_RANK)))
		return check_alone(launcher, settings, error);
	if (!settings->job[0] && !settings->store && !settings->broadcast &&
	    !(settings->kvs && settings->kvs->secrecy == ID_PRIVATE && !settings->path[0]))
		name_job(settings);
	if (settings->master_addr[0])
		slurm_note_master(settings);
	return TUTTI_OK;
}

/* Finds mistakes that involve several settings, such as a RANK without a WORLD_SIZE. */
static tutti_status check_world(struct settings *settings, struct error *error)
{
	if (settings->rank != NO_RANK && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "RANK is %d but WORLD_SIZE is not set; set both, or neither for a "
				 "world of one",
				 settings->rank);
	if (settings->rank == NO_RANK && settings->size > 1 &&
	    (!settings->has_url || settings->store || settings->broadcast))
		return error_set(error, TUTTI_INVALID,
				 "WORLD_SIZE is %d but RANK is not set; give each process its own, "
				 "from 0 to %d",
				 settings->size, settings->size - 1);
	if (settings->has_url && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "TUTTI_URL is set but WORLD_SIZE is not; set it to the number of "
				 "ranks");
	if (settings->rank == NO_RANK && settings->size <= 1) {
		settings->rank = 0;
		settings->size = 1;
	}
	if (settings->rank >= settings->size)
		return error_set(error, TUTTI_INVALID,
				 "rank %d is outside the world: WORLD_SIZE is %d, so RANK must be "
				 "from 0 to %d",
				 settings->rank, settings->size, settings->size - 1);
	if (settings->kvs)
		return TUTTI_OK;
	if (settings->size > 1 && !settings->master_addr[0])
		return error_set(error, TUTTI_INVALID,
				 "MASTER_ADDR is not set; a world of %d needs the name or address "
				 "of rank 0's host",
				 settings->size);
	if (settings->size > 1 && !settings->master_port)
		return error_set(error, TUTTI_INVALID,
				 "MASTER_PORT is not set; a world of %d needs a free port on "
				 "rank 0's host",
				 settings->size);
	return TUTTI_OK;
}

/* A process that has no rank in the first world can only join a running job. */
static tutti_status check_elastic(struct settings *settings, struct error *error)
{
	bool is_extra = settings->rank == NO_RANK
				? !settings->size || (settings->size > 1 && !settings->has_url)
				: settings->size && settings->rank >= settings->size;

	if (settings->store || settings->broadcast ||
	    (settings->kvs ? !settings->path[0]
			   : !settings->master_addr[0] || !settings->master_port))
		return error_set(
			error, TUTTI_INVALID,
			"TUTTI_ELASTIC is on, so the job needs a meeting address of its own that "
			"outlives its processes; set MASTER_ADDR and a free MASTER_PORT, or "
			"TUTTI_URL, "
			"and pass no store or broadcast function");
	if (!is_extra)
		return check_world(settings, error);
	settings->rank = NO_RANK;
	settings->size = 0;
	return TUTTI_OK;
}

tutti_status bootstrap_configure(struct settings *settings, struct error *error)
{
	/* A program that is started by hand with no settings is a world of one, as ever. */
	if (settings->size <= 1 && !settings->master_addr[0] && !settings->has_url &&
	    (settings->size == 1 || !find_launcher()))
		settings->elastic = TUTTI_ELASTIC_OFF;
	if (complete_settings(settings, error) != TUTTI_OK)
		return error->status;
	if (settings->store || settings->path[0])
		settings->kvs = &kvs_user_store;
	if (settings->broadcast)
		settings->kvs = &kvs_broadcast;
	return (settings_are_elastic(settings) ? check_elastic : check_world)(settings, error);
}
