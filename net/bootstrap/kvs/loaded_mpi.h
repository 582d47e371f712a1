/* The MPI library that the program itself has loaded, with which Tutti shares the launcher. These
 * functions may wait for the dynamic linker. */
#ifndef NET_BOOTSTRAP_KVS_LOADED_MPI_H
#define NET_BOOTSTRAP_KVS_LOADED_MPI_H

#include <stdbool.h>

#define MPI_MARKER_SYMBOL "PMPI_Comm_idup" /* every MPI 3 has it, and no profiler replaces it */

struct loaded_mpi {
	const void *marker; /* the address of its MPI_MARKER_SYMBOL, or NULL if there is no MPI */
	const char *family;
	bool started, finalized; /* `started` stays true after MPI_Finalize */
};

struct loaded_mpi find_loaded_mpi(void);

/* A launcher serves each process one session. If an MPI is loaded that has yet to start, this keeps
 * the session that Tutti has opened for it, and has `end` called at the exit. It returns false if
 * the caller has to end the session, or to drop its reference to one that is kept already. */
bool session_keep_for_mpi(void (*end)(void));
bool session_is_kept(void);

#endif
