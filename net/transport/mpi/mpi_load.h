/* Finding the MPI plug-in that fits the process, and starting MPI through it. */
#ifndef NET_TRANSPORT_MPI_MPI_LOAD_H
#define NET_TRANSPORT_MPI_MPI_LOAD_H

#include "net/transport/mpi/mpi_plugin.h"
#include "runtime/config/settings.h"

/* The plug-in to use: that of the settings, of an MPI in the process, or of the launcher. NULL if
 * there is none of these. */
const char *mpi_choose(const struct settings *settings);

bool mpi_is_installed(const char *name);

/* Loads a plug-in, by its family or its path, for a moment, and tells which MPI it has. */
tutti_status mpi_try(const char *name, char *text, size_t size, struct error *error);

/* With TUTTI_TRANSPORT_MPI, starts MPI, and has it complete the settings. It may block. */
tutti_status mpi_start(struct settings *settings, struct error *error);

#endif
