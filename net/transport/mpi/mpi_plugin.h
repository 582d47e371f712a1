/* What the library asks of an MPI plug-in. MPIs differ in their binary interface, so nothing here
 * has one of their types. Every function may be called from any thread, and only `start` blocks. */
#ifndef NET_TRANSPORT_MPI_MPI_PLUGIN_H
#define NET_TRANSPORT_MPI_MPI_PLUGIN_H

#include "runtime/base/list.h"

#include <stdint.h>

#define MPI_PLUGIN_SYMBOL "tutti_mpi_plugin"

enum {
	MPI_PLUGIN_VERSION = 1
};

/* One message, in memory from malloc. MPI has its bytes until `is_done` has said otherwise. */
struct parcel {
	struct list link;
	uint64_t request; /* the plug-in's */
	size_t size;
	char bytes[];
};

/* This process's place in a communicator. */
struct mpi_seat {
	int rank, size;
	bool any_thread;  /* a thread of ours may call MPI at any time */
	bool this_thread; /* the calling thread may */
};

/* A port is a private copy of a communicator: one world's. `comm` points to the original, or is
 * NULL for MPI_COMM_WORLD. */
struct mpi_plugin {
	int version;
	/* The library's own words for itself. */
	void (*describe)(char *text, size_t size);
	/* Initializes MPI, if nobody has. Returns what went wrong, or NULL. */
	const char *(*start)(const void *comm, struct mpi_seat *seat);

	/* Starts to collect `size` bytes from every rank. NULL if memory has run out. */
	struct port *(*open)(const void *comm, const void *own, size_t size);
	/* All ranks' bytes, in order, or NULL until they have come. Nothing is sent before that. */
	const void *(*roster)(struct port *);
	/* Why the port has stopped working, or NULL. From then on, nothing is ever done. */
	const char *(*trouble)(struct port *);
	/* Takes over the parcels that are not done. It waits for no other rank. */
	void (*close)(struct port *, struct list *parcels);

	/* A `confirmed` parcel is done only once its receiver has begun to take it. */
	void (*send)(struct port *, int rank, struct parcel *, bool confirmed);
	/* Sends an empty message, which means that nothing follows. */
	void (*hang_up)(struct port *, int rank);
	/* Whether a message has come. It is the same one until `receive` starts to take it. */
	bool (*probe)(struct port *, int *rank, size_t *size);
	void (*receive)(struct port *, struct parcel *);
	bool (*is_done)(struct port *, struct parcel *);
};

#endif
