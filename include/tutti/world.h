/* Joining and leaving a job. */
#ifndef TUTTI_WORLD_H
#define TUTTI_WORLD_H

#include <tutti/base.h>
#include <tutti/observe.h>
#include <tutti/store.h>

typedef enum tutti_transport {
	TUTTI_TRANSPORT_DEFAULT = 0,
	TUTTI_TRANSPORT_AUTO = 1, /* shared memory within a host where it can be had, else TCP */
	TUTTI_TRANSPORT_SHM = 2,  /* shared memory, or an error */
	TUTTI_TRANSPORT_TCP = 3,
	TUTTI_TRANSPORT_MPI =
		4, /* the MPI of the program or its launcher, which gives the ranks too */
} tutti_transport;

typedef enum tutti_loop {
	TUTTI_LOOP_DEFAULT = 0,
	TUTTI_LOOP_AUTO = 1,  /* io_uring, or epoll where io_uring is refused */
	TUTTI_LOOP_URING = 2, /* io_uring, or an error */
	TUTTI_LOOP_EPOLL = 3,
} tutti_loop;

typedef enum tutti_progress {
	TUTTI_PROGRESS_DEFAULT = 0,
	TUTTI_PROGRESS_THREAD = 1, /* a thread drives the work that no caller is driving */
	TUTTI_PROGRESS_CALLER = 2, /* no thread: work advances in test, wait and dispatch */
} tutti_progress;

/* Copies rank 0's bytes to every rank, as MPI_Bcast does, and returns 0. tutti_init calls it once,
 * on the calling thread, in a world of two or more. It may block, and must not call Tutti. */
typedef int tutti_broadcast_callback(void *bytes, size_t size, void *arg);

/* Each field wins over the environment variable beside it. A zero field leaves the choice to the
 * variable, and then to the default. The struct and its strings are copied during the call. */
typedef struct tutti_config {
	size_t size;               /* sizeof(tutti_config); TUTTI_CONFIG sets it */
	int rank;                  /* RANK, or TUTTI_NO_RANK; 0 is set if world_size is */
	int world_size;            /* WORLD_SIZE; default 1 */
	const char *master_addr;   /* MASTER_ADDR: a name or address of rank 0's host */
	int master_port;           /* MASTER_PORT: where rank 0 listens during init */
	tutti_transport transport; /* TUTTI_TRANSPORT; default auto */
	tutti_loop loop;           /* TUTTI_LOOP; default auto */
	tutti_progress progress;   /* TUTTI_PROGRESS; default thread */
	const char *ifname; /* TUTTI_IFNAME: the interface that peers reach this rank on, or up to
			       8 as in "eth0,eth1", for a connection over each */
	int64_t timeout_ms; /* TUTTI_TIMEOUT: of init, and the world's default for
			       operations; default 10 minutes; may be TUTTI_FOREVER */
	const char *token;  /* TUTTI_TOKEN: the secret that all ranks share; default none */
	int64_t host_timeout_ms; /* TUTTI_HOST_TIMEOUT: how long a host may be silent before its
				    ranks are lost; default 30 s; 2 s at least */
	tutti_log_level log;     /* TUTTI_LOG; default warning */
	tutti_log_callback *log_callback; /* gets the log's lines; default standard error */
	void *log_arg;                    /* is passed to it */
	const char *trace; /* TUTTI_TRACE: a directory for the job's trace; default none */
	const char *job; /* TUTTI_JOB: only ranks with the same name meet; default the launcher's */
	tutti_broadcast_callback
		*broadcast;  /* passes on rank 0's address, in place of master_addr and port */
	void *broadcast_arg; /* is passed to it */
	/* TUTTI_URL: where the ranks meet, "env://", "tcp://host:port" or "file:///path". With one,
	 * ranks that have no number get one as they arrive. */
	const char *url;
	tutti_store *store;  /* passes on rank 0's address; needed until tutti_init returns */
	const char *address; /* TUTTI_ADDRESS: a name or address at which peers reach this rank */
	const char *ports;   /* TUTTI_PORTS: those to listen on, as "50000-50099"; default any */
	/* For TUTTI_TRANSPORT_MPI. TUTTI_MPI_PLUGIN: "openmpi", "mpich" or a path; by default, the
	 * one for the MPI that the program has loaded, or else for its launcher. */
	const char *mpi_plugin;
	const void *mpi_comm; /* points to an MPI_Comm; default MPI_COMM_WORLD */
} tutti_config;

/* A pointer to a temporary, for use as an argument: TUTTI_CONFIG(.loop = TUTTI_LOOP_EPOLL). */
#define TUTTI_CONFIG(...) TUTTI_SIZED(tutti_config, __VA_ARGS__)

/* Joins the job, and blocks until every rank has. Ranks may start in any order, and may be threads
 * of one process. With a NULL config the settings come from the environment, or from the
 * launcher (mpirun, mpiexec, srun, torchrun, a Kubernetes indexed Job), and with neither
 * the program is a world of one. On failure *world is NULL and tutti_last_error names the cause. */
TUTTI_API tutti_status tutti_init(const tutti_config *config, tutti_group **world);

/* Waits for pending collectives and sends, up to their deadlines, aborts all other pending work,
 * runs the remaining callbacks, and says goodbye to the peers. It frees the world, its subgroups
 * and its tutti_alloc memory. A future that the caller still holds stays readable until it is
 * released; one warning lists those that were never waited for or tested.
 * TUTTI_INVALID for a subgroup, and inside a callback. */
TUTTI_API tutti_status tutti_finalize(tutti_group *world);

/* Forms that do not block an event loop, and may be called from a callback. */

/* Starts to join. *world is set during the call, so that its runtime can be embedded at once, but
 * until the future has succeeded it has no ranks and refuses operations. Whatever the outcome,
 * tutti_finalize frees it. If the call itself fails, as for a bad setting, *world is NULL, and the
 * future is done and takes no callback. Only config.broadcast and an MPI library can block here. */
TUTTI_API tutti_future *tutti_init_start(const tutti_config *config, tutti_group **world);

/* Starts what tutti_finalize would wait for: operations are drained or aborted, their callbacks
 * run, and the peers hear goodbye. Once the future is done, tutti_finalize waits for no peer.
 * Aborting it gives up that wait: tutti_finalize then aborts whatever is left. A second call gives
 * the same future. Where callbacks are confined to dispatch, it needs dispatches to end. */
TUTTI_API tutti_future *tutti_finalize_start(tutti_group *world);

/* The runtime that a world and its subgroups share. It lives until tutti_finalize. */
TUTTI_API tutti_runtime *tutti_group_runtime(tutti_group *group);

/* The loop in use: TUTTI_LOOP_URING or TUTTI_LOOP_EPOLL. */
TUTTI_API tutti_loop tutti_runtime_loop(const tutti_runtime *runtime);

#endif
