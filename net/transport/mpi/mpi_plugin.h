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

/* What ranks exchange in the bootstrap over MPI. The layout is the same in every version. */
struct mpi_endpoint {
	uint32_t version;
	int32_t pid;
	uint64_t nonce, made_at;
	char hostname[48];
};

/* One message, in memory from malloc. MPI owns `bytes` until `is_done` has returned true. */
struct mpi_buffer {
	struct list link;
	uint64_t request; /* holds the plug-in's MPI_Request */
	size_t size;
	char bytes[];
};

/* This process's rank in a communicator, and what MPI's thread level allows. */
struct mpi_comm_info {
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
	const char *(*start)(const void *comm, struct mpi_comm_info *info);

	/* Starts an allgather of `size` bytes from every rank. NULL if memory has run out. */
	struct mpi_handle *(*open)(const void *comm, const void *own, size_t size);
	/* The result of that allgather, or NULL until it completes. Send nothing before then. */
	const void *(*gathered)(struct mpi_handle *);
	/* Why the handle has failed, or NULL. After a failure, no buffer is ever done. */
	const char *(*failure)(struct mpi_handle *);
	/* Takes over the buffers that are not done. It does not wait for other ranks. */
	void (*close)(struct mpi_handle *, struct list *buffers);

	/* A `confirmed` send is synchronous: it is done only once its receive has started. */
	void (*send)(struct mpi_handle *, int rank, struct mpi_buffer *, bool confirmed);
	/* Sends an empty message, which tells the rank that no more will follow. */
	void (*hang_up)(struct mpi_handle *, int rank);
	/* Whether a message has arrived. It reports the same one until `receive` is called. */
	bool (*probe)(struct mpi_handle *, int *rank, size_t *size);
	void (*receive)(struct mpi_handle *, struct mpi_buffer *);
	bool (*is_done)(struct mpi_handle *, struct mpi_buffer *);
};

#endif
