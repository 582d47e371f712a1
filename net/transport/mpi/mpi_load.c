/* Loads an MPI plug-in from the library's own folder. If the process already has an MPI, the
 * plug-in must be built for that one, since two MPIs would call each other's functions. */
#include "net/transport/mpi/mpi_load.h"

#include "net/bootstrap/kvs/loaded_mpi.h"
#include "net/bootstrap/launchers/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define REBUILD "build Tutti with -DMPI_C_COMPILER= and the path of that MPI's mpicc"

static const char *file_of(const void *symbol)
{
	Dl_info info;

	return symbol && dladdr(symbol, &info) && info.dli_fname ? info.dli_fname : "";
}

/* The plug-in that the settings, a loaded MPI or the launcher call for, or NULL. */
static const char *choose_plugin(const struct settings *settings)
{
	const char *family =
		settings->mpi_plugin[0] ? settings->mpi_plugin : find_loaded_mpi().family;

	return family ? family : launcher_for_mpi().family;
}

/* A library that is linked into the program has the name "", so the loader searches for the file.
 */
static void locate(char path[PATH_MAX], const char *name)
{
	struct link_map *object;
	Dl_info info;
	bool found = dladdr1((const void *)locate, &info, (void **)&object, RTLD_DL_LINKMAP);
	const char *library = found ? object->l_name : "";

	if (strchr(name, '/'))
		(void)snprintf(path, PATH_MAX, "%s", name);
	else
		(void)snprintf(path, PATH_MAX, "%.*slibtutti-%s.so",
			       (int)(basename(library) - library), library, name);
}

/* Opens the plug-in with local symbols. Returns NULL on failure. */
static void *load(const char *path, struct error *error)
{
	const void *loaded = find_loaded_mpi().marker;
	void *handle = dlopen(path, RTLD_NOW);
	const struct mpi_plugin *plugin = handle ? dlsym(handle, MPI_PLUGIN_SYMBOL) : NULL;

	if (!handle && access(path, F_OK) != 0)
		error_set(error, TUTTI_UNSUPPORTED, "there is no MPI plug-in %s; " REBUILD, path);
	else if (!handle)
		error_set(error, TUTTI_UNSUPPORTED,
			  "the MPI plug-in %s cannot be loaded (%s); add its MPI's folder to "
			  "LD_LIBRARY_PATH",
			  path, dlerror());
	else if (!plugin || plugin->version != MPI_PLUGIN_VERSION)
		error_set(error, TUTTI_UNSUPPORTED,
			  "%s is no MPI plug-in of this release of Tutti; install Tutti again",
			  path);
	else if (loaded && dlsym(handle, MPI_MARKER_SYMBOL) != loaded)
		error_set(error, TUTTI_UNSUPPORTED,
			  "the program uses %s, but %s is built for %s; " REBUILD, file_of(loaded),
			  path, file_of(dlsym(handle, MPI_MARKER_SYMBOL)));
	else
		return handle;
	if (handle)
		dlclose(handle);
	return NULL;
}

/* Unless something calls for one family, a family that is not installed is not a problem. */
void mpi_examine(const struct settings *settings, transport_report *report, void *arg)
{
	static const char *const families[] = {MPI_FAMILIES};
	const char *chosen = choose_plugin(settings);
	struct error finding = {0};
	char path[PATH_MAX], library[80];

	for (size_t i = 0; i < (chosen ? 1 : LENGTH(families)); i++) {
		const char *name = chosen ? chosen : families[i];

		locate(path, name);
		if (!chosen && access(path, F_OK) != 0)
			continue;

		void *handle = load(path, &finding);
		if (handle) {
			((const struct mpi_plugin *)dlsym(handle, MPI_PLUGIN_SYMBOL))
				->describe(library, sizeof(library));
			dlclose(handle);
			error_set(&finding, TUTTI_OK, "%s, through the plug-in %s%s", library, name,
				  settings->transport_data ? ", in use"
				  : chosen                 ? ", with TUTTI_TRANSPORT=mpi"
							   : "");
		}
		report("MPI", &finding, arg);
	}
	if (!finding.text[0])
		report("MPI",
		       &(struct error){
			       TUTTI_UNSUPPORTED,
			       "no plug-in; only TUTTI_TRANSPORT=mpi needs one: install an MPI "
			       "with its headers, and build Tutti again"},
		       arg);
}

static tutti_status adopt_rank(struct settings *settings, const struct mpi_comm_info *info,
			       struct error *error)
{
	struct mpi_launcher launcher = launcher_for_mpi();
	const struct mpi_plugin *plugin = settings->transport_data;
	char library[80];

	plugin->describe(library, sizeof(library));
	if (!settings->mpi_comm && info->size == 1 && launcher.size > 1)
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"%s has started %lld ranks, but %s sees only one; use that MPI's own "
			"launcher, or build Tutti with -DMPI_C_COMPILER= and this launcher's mpicc",
			launcher.name, launcher.size, library);
	if (info->size > WORLD_SIZE_MAX)
		return error_set(error, TUTTI_INVALID, "MPI has %d ranks; the limit is %d",
				 info->size, WORLD_SIZE_MAX);
	if ((settings->size && settings->size != info->size) ||
	    (settings->rank != NO_RANK && settings->rank != info->rank))
		return error_set(
			error, TUTTI_INVALID,
			"RANK or WORLD_SIZE disagrees with MPI, for which this is rank %d of "
			"%d; leave them unset, and choose other ranks with config->mpi_comm",
			info->rank, info->size);
	settings->rank = info->rank;
	settings->size = info->size;
	settings->launcher = launcher.name;
	return TUTTI_OK;
}

static tutti_status fit_threads(struct settings *settings, const struct mpi_comm_info *info,
				struct error *error)
{
	static const char advice[] = "start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE";

	if (!info->this_thread)
		return error_set(error, TUTTI_UNSUPPORTED,
				 "MPI may be used only by the thread that has started it; call "
				 "tutti_init there, or %s",
				 advice);
	if (info->any_thread || settings->progress == TUTTI_PROGRESS_CALLER)
		return TUTTI_OK;
	if (settings->progress_chosen)
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"TUTTI_PROGRESS is thread, which MPI's thread level forbids; set it "
			"to caller, or %s",
			advice);
	if (info->rank == 0)
		log_write(&settings->log, TUTTI_LOG_WARNING,
			  "MPI's thread level forbids a progress thread, so work advances only in "
			  "calls to Tutti; set TUTTI_PROGRESS=caller to accept that, or %s",
			  advice);
	settings->progress = TUTTI_PROGRESS_CALLER;
	return TUTTI_OK;
}

tutti_status mpi_start(struct settings *settings, struct error *error)
{
	struct mpi_comm_info info = {0};
	bool started = find_loaded_mpi().started;
	char path[PATH_MAX];

	if (settings->mpi_comm && !started)
		return error_set(error, TUTTI_INVALID,
				 "config->mpi_comm is set, but MPI_Init has not been called");
	if (!started && !launcher_for_mpi().family && !settings->mpi_plugin[0])
		return error_set(
			error, TUTTI_UNSUPPORTED,
			"TUTTI_TRANSPORT is mpi, but no launcher of an MPI has started this "
			"process; use mpirun, mpiexec, or srun with --mpi=pmix or pmi2, or set "
			"it to auto");
	locate(path, choose_plugin(settings));

	void *handle = load(path, error);
	if (!handle)
		return error->status;
	/* Open MPI's own modules look for its symbols among the global ones. */
	dlopen(path, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE);

	const struct mpi_plugin *plugin = settings->transport_data =
		dlsym(handle, MPI_PLUGIN_SYMBOL);
	const char *problem = plugin->start(settings->mpi_comm, &info);
	if (problem)
		return error_set(error, TUTTI_UNSUPPORTED, "TUTTI_TRANSPORT is mpi, but %s",
				 problem);
	if (fit_threads(settings, &info, error) != TUTTI_OK)
		return error->status;
	return adopt_rank(settings, &info, error);
}
