/* A plug-in lies beside the library. It is used only with the very MPI that the process has, if it
 * has one, since two in one process would call each other's functions. */
#include "net/transport/mpi/mpi_load.h"

#include "net/bootstrap/launchers/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WITNESS "PMPI_Comm_idup" /* every MPI 3 has it, and no profiler replaces it */
#define REBUILD "build Tutti with -DMPI_C_COMPILER= and the path of that MPI's mpicc"

/* The MPI that is in the process. */
struct resident {
	const void *witness; /* NULL if there is none */
	const char *family;
	bool started;
};

static int note_mpi_object(struct dl_phdr_info *object, size_t size, void *path)
{
	(void)size;
	return strncmp(basename(object->dlpi_name), "libmpi", strlen("libmpi")) == 0 &&
	       snprintf(path, PATH_MAX, "%s", object->dlpi_name) < PATH_MAX;
}

/* An interpreter's module may have loaded it without making its symbols global. */
static struct resident find_resident(void)
{
	char path[PATH_MAX];
	bool hidden = !dlsym(RTLD_DEFAULT, WITNESS) && dl_iterate_phdr(note_mpi_object, path);
	void *scope = hidden ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : RTLD_DEFAULT;
	struct resident resident = {.witness = dlsym(scope, WITNESS)};
	int (*initialized)(int *) = (int (*)(int *))dlsym(scope, "MPI_Initialized");
	int answer = 0;

	if (resident.witness) {
		resident.family = dlsym(scope, "ompi_mpi_comm_world") ? "openmpi" : "mpich";
		resident.started = initialized && initialized(&answer) == 0 && answer;
	}
	if (scope != RTLD_DEFAULT)
		dlclose(scope);
	return resident;
}

static const char *file_of(const void *symbol)
{
	Dl_info info;

	return symbol && dladdr(symbol, &info) && info.dli_fname ? info.dli_fname : "";
}

const char *mpi_choose(const struct settings *settings)
{
	const char *family =
		settings->mpi_plugin[0] ? settings->mpi_plugin : find_resident().family;

	return family ? family : launcher_for_mpi().family;
}

/* "" if the library is linked into the program, so that the loader searches for the plug-in. */
static const char *own_file(void)
{
	struct link_map *object;
	Dl_info info;

	return dladdr1((const void *)own_file, &info, (void **)&object, RTLD_DL_LINKMAP)
		       ? object->l_name
		       : "";
}

static void locate(char path[PATH_MAX], const char *name)
{
	const char *library = own_file();

	if (strchr(name, '/'))
		(void)snprintf(path, PATH_MAX, "%s", name);
	else
		(void)snprintf(path, PATH_MAX, "%.*slibtutti-%s.so",
			       (int)(basename(library) - library), library, name);
}

static tutti_status check(void *handle, const char *path, const void *resident, struct error *error)
{
	const struct mpi_plugin *plugin = dlsym(handle, MPI_PLUGIN_SYMBOL);
	const void *own = dlsym(handle, WITNESS);

	if (!plugin || plugin->version != MPI_PLUGIN_VERSION)
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"%s is no MPI plug-in of this release of Tutti; install Tutti again", path);
	if (resident && own != resident)
		return error_set(error, TUTTI_UNSUPPORTED,
				 "the program uses %s, but %s is built for %s; " REBUILD,
				 file_of(resident), path, file_of(own));
	return TUTTI_OK;
}

/* NULL on failure. Its symbols stay local. */
static void *load(const char *path, struct error *error)
{
	const void *resident = find_resident().witness;
	void *handle = dlopen(path, RTLD_NOW);

	if (!handle && access(path, F_OK) != 0)
		error_set(error, TUTTI_UNSUPPORTED, "there is no MPI plug-in %s; " REBUILD, path);
	else if (!handle)
		error_set(error, TUTTI_UNSUPPORTED,
			  "the MPI plug-in %s cannot be loaded (%s); add its MPI's folder to "
			  "LD_LIBRARY_PATH",
			  path, dlerror());
	else if (check(handle, path, resident, error) == TUTTI_OK)
		return handle;
	if (handle)
		dlclose(handle);
	return NULL;
}

bool mpi_is_installed(const char *name)
{
	char path[PATH_MAX];

	locate(path, name);
	return access(path, F_OK) == 0;
}

tutti_status mpi_try(const char *name, char *text, size_t size, struct error *error)
{
	char path[PATH_MAX];

	locate(path, name);

	void *handle = load(path, error);
	if (!handle)
		return error->status;
	((const struct mpi_plugin *)dlsym(handle, MPI_PLUGIN_SYMBOL))->describe(text, size);
	dlclose(handle);
	return TUTTI_OK;
}

/* Open MPI's own modules look for its symbols among the global ones. */
static const struct mpi_plugin *load_for_good(const char *name, struct error *error)
{
	char path[PATH_MAX];

	locate(path, name);

	void *handle = load(path, error);
	if (!handle)
		return NULL;
	dlopen(path, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE);
	return dlsym(handle, MPI_PLUGIN_SYMBOL);
}

static tutti_status take_seat(struct settings *settings, const struct mpi_seat *seat,
			      struct error *error)
{
	struct mpi_launcher launcher = launcher_for_mpi();
	char library[80];

	settings->mpi->describe(library, sizeof(library));
	if (!settings->mpi_comm && seat->size == 1 && launcher.size > 1)
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"%s has started %lld ranks, but %s sees only one; use that MPI's own "
			"launcher, or build Tutti with -DMPI_C_COMPILER= and this launcher's mpicc",
			launcher.name, launcher.size, library);
	if (seat->size > WORLD_SIZE_MAX)
		return error_set(error, TUTTI_INVALID, "MPI has %d ranks; the limit is %d",
				 seat->size, WORLD_SIZE_MAX);
	if ((settings->size && settings->size != seat->size) ||
	    (settings->rank != NO_RANK && settings->rank != seat->rank))
		return error_set(
			error, TUTTI_INVALID,
			"RANK or WORLD_SIZE disagrees with MPI, for which this is rank %d of "
			"%d; leave them unset, and choose other ranks with config->mpi_comm",
			seat->rank, seat->size);
	settings->rank = seat->rank;
	settings->size = seat->size;
	settings->launcher = launcher.name;
	return TUTTI_OK;
}

static tutti_status fit_threads(struct settings *settings, const struct mpi_seat *seat,
				struct error *error)
{
	static const char advice[] = "start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE";

	if (!seat->this_thread)
		return error_set(error, TUTTI_UNSUPPORTED,
				 "MPI may be used only by the thread that has started it; call "
				 "tutti_init there, or %s",
				 advice);
	if (seat->any_thread || settings->progress == TUTTI_PROGRESS_CALLER)
		return TUTTI_OK;
	if (settings->progress_chosen)
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"TUTTI_PROGRESS is thread, which MPI's thread level forbids; set it "
			"to caller, or %s",
			advice);
	if (seat->rank == 0)
		log_write(&settings->log, TUTTI_LOG_WARNING,
			  "MPI's thread level forbids a progress thread, so work advances only in "
			  "calls to Tutti; set TUTTI_PROGRESS=caller to accept that, or %s",
			  advice);
	settings->progress = TUTTI_PROGRESS_CALLER;
	return TUTTI_OK;
}

tutti_status mpi_start(struct settings *settings, struct error *error)
{
	struct mpi_seat seat = {0};

	if (settings->transport != TUTTI_TRANSPORT_MPI)
		return TUTTI_OK;

	bool started = find_resident().started;
	if (settings->mpi_comm && !started)
		return error_set(error, TUTTI_INVALID,
				 "config->mpi_comm is set, but MPI_Init has not been called");
	if (!started && !launcher_for_mpi().family && !settings->mpi_plugin[0])
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"TUTTI_TRANSPORT is mpi, but no launcher of an MPI has started this "
			"process; use mpirun, mpiexec, or srun with --mpi=pmix or pmi2, or set "
			"it to auto");
	if (!(settings->mpi = load_for_good(mpi_choose(settings), error)))
		return error->status;

	const char *problem = settings->mpi->start(settings->mpi_comm, &seat);
	if (problem)
		return error_set(error, TUTTI_UNSUPPORTED, "TUTTI_TRANSPORT is mpi, but %s",
				 problem);
	if (fit_threads(settings, &seat, error) != TUTTI_OK)
		return error->status;
	return take_seat(settings, &seat, error);
}
