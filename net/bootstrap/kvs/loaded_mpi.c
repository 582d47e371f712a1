/* Finds the process's MPI library, and keeps the launcher's session open for it. */
#include "net/bootstrap/kvs/loaded_mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t keeper; /* the process that keeps the session; a forked child does not */
static void (*end_session)(void);

static int note_mpi_object(struct dl_phdr_info *object, size_t size, void *path)
{
	(void)size;
	return strncmp(basename(object->dlpi_name), "libmpi", strlen("libmpi")) == 0 &&
	       snprintf(path, PATH_MAX, "%s", object->dlpi_name) < PATH_MAX;
}

static bool ask_flag(void *scope, const char *function)
{
	int (*ask)(int *) = (int (*)(int *))dlsym(scope, function);
	int answer = 0;

	return ask && ask(&answer) == 0 && answer;
}

/* An interpreter's module may have loaded MPI without making its symbols global. */
struct loaded_mpi find_loaded_mpi(void)
{
	char path[PATH_MAX];
	bool hidden =
		!dlsym(RTLD_DEFAULT, MPI_MARKER_SYMBOL) && dl_iterate_phdr(note_mpi_object, path);
	void *scope = hidden ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : RTLD_DEFAULT;
	struct loaded_mpi loaded = {.marker = dlsym(scope, MPI_MARKER_SYMBOL)};

	if (loaded.marker) {
		loaded.family = dlsym(scope, "ompi_mpi_comm_world") ? "openmpi" : "mpich";
		loaded.started = ask_flag(scope, "MPI_Initialized");
		loaded.finalized = ask_flag(scope, "MPI_Finalized");
	}
	if (scope != RTLD_DEFAULT)
		dlclose(scope);
	return loaded;
}

bool session_is_kept(void)
{
	return keeper == getpid();
}

static void on_process_exit(void)
{
	if (session_is_kept())
		end_session();
}

bool session_keep_for_mpi(void (*end)(void))
{
	struct loaded_mpi mpi = find_loaded_mpi();

	if (!mpi.marker || mpi.started ||
	    !atomic_compare_exchange_strong(&keeper, &(pid_t){0}, getpid()))
		return false;
	end_session = end;
	if (atexit(on_process_exit) != 0)
		keeper = 0;
	return session_is_kept();
}
