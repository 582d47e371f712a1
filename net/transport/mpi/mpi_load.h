/* Finding the MPI plug-in that fits the process, and starting MPI through it. */
#ifndef NET_TRANSPORT_MPI_MPI_LOAD_H
#define NET_TRANSPORT_MPI_MPI_LOAD_H

#include "net/peer/transport.h"
#include "net/transport/mpi/mpi_plugin.h"

/* Starts MPI, which supplies the rank and the size, and leaves the plug-in in `transport_data`. */
tutti_status mpi_start(struct settings *settings, struct error *error);

/* Reports which MPI library each plug-in loads. */
void mpi_examine(const struct settings *settings, transport_report *report, void *arg);

#endif
