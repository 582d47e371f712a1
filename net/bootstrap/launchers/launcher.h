/* The programs that start ranks, known by the variables that they set. */
#ifndef NET_BOOTSTRAP_LAUNCHERS_LAUNCHER_H
#define NET_BOOTSTRAP_LAUNCHERS_LAUNCHER_H

#include "runtime/config/settings.h"

/* Fills in what the user has left open: the rank, the size, the job's name and the way to rank 0.
 * It refuses settings that describe no world, and a world of one where a launcher has started
 * several ranks. */
tutti_status bootstrap_configure(struct settings *settings, struct error *error);

/* The launcher of this process, if an MPI can start under it; else all zero. */
struct mpi_launcher {
	const char *name;
	const char *family; /* of plug-in */
	long long size;
};

struct mpi_launcher launcher_for_mpi(void);

#endif
