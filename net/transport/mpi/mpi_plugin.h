/* The interface of an MPI plug-in. MPI libraries differ in their ABI, so no MPI type appears here.
 * Every function may be called from any thread, and only `start` blocks. */
#ifndef NET_TRANSPORT_MPI_MPI_PLUGIN_H
#define NET_TRANSPORT_MPI_MPI_PLUGIN_H

#include "runtime/base/list.h"

#include <stdint.h>

#define MPI_PLUGIN_SYMBOL "tutti_mpi_plugin"

enum {
	MPI_PLUGIN_VERSION = 1
};

/* One message, in memory from malloc. MPI owns `bytes` until `is_done` has returned true. */
struct parcel {
	struct list link;
	uint64_t request; /* holds the plug-in's MPI_Request */
	size_t size;
	char bytes[];
};

/* This process's rank in a communicator, and what MPI's thread level allows. */
struct mpi_seat {
	int rank, size;
	bool any_thread;  /* any thread of Tutti may call MPI at any time */
	bool this_thread; /* the calling thread may call MPI */
};

/* A handle is one world's private duplicate of a communicator. `comm` points to the original
 * MPI_Comm, or is NULL for MPI_COMM_WORLD. */
struct mpi_plugin {
	int version;
	/* Gets the name and version of the MPI library. */
	void (*describe)(char *text, size_t size);
	/* Initializes MPI if needed, and fills in `info`. Returns an error message, or NULL. */
	const char *(*start)(const void *comm, struct mpi_seat *seat);

	/* Starts an allgather of `size` bytes from every rank. NULL if memory has run out. */
	struct port *(*open)(const void *comm, const void *own, size_t size);
	/* The result of that allgather, or NULL until it completes. Send nothing before then. */
	const void *(*roster)(struct port *);
	/* Why the handle has failed, or NULL. After a failure, no buffer is ever done. */
	const char *(*trouble)(struct port *);
	/* Takes over the buffers that are not done. It does not wait for other ranks. */
	void (*close)(struct port *, struct list *parcels);

	/* A `confirmed` send is synchronous: it is done only once its receive has started. */
	void (*send)(struct port *, int rank, struct parcel *, bool confirmed);
	/* Sends an empty message, which tells the rank that no more will follow. */
	void (*hang_up)(struct port *, int rank);
	/* Whether a message has arrived. It reports the same one until `receive` is called. */
	bool (*probe)(struct port *, int *rank, size_t *size);
	void (*receive)(struct port *, struct parcel *);
	bool (*is_done)(struct port *, struct parcel *);
};

#endif
