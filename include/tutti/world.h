/* Joining and leaving a job. */
#ifndef TUTTI_WORLD_H
#define TUTTI_WORLD_H

#include <tutti/base.h>
#include <tutti/observe.h>
#include <tutti/store.h>

/* Settings. */

/* What carries data between ranks. */
typedef enum tutti_transport {
	TUTTI_TRANSPORT_DEFAULT = 0,
	TUTTI_TRANSPORT_AUTO = 1, /* shared memory within a host where it can be had, else TCP */
	TUTTI_TRANSPORT_SHM = 2,  /* shared memory, or an error */
	TUTTI_TRANSPORT_TCP = 3,  /* TCP, within a host too */
	TUTTI_TRANSPORT_MPI = 4,  /* the program's or the launcher's MPI, which gives the ranks */
} tutti_transport;

/* How the library waits for the kernel. Both ways have every feature. */
typedef enum tutti_loop {
	TUTTI_LOOP_DEFAULT = 0,
	TUTTI_LOOP_AUTO = 1,  /* io_uring, or epoll where io_uring is refused */
	TUTTI_LOOP_URING = 2, /* io_uring, or an error */
	TUTTI_LOOP_EPOLL = 3,
} tutti_loop;

/* Who drives pending work. */
typedef enum tutti_progress {
	TUTTI_PROGRESS_DEFAULT = 0,
	TUTTI_PROGRESS_THREAD = 1, /* a thread drives the work that no caller is driving */
	TUTTI_PROGRESS_CALLER = 2, /* no thread: work advances in test, wait and dispatch */
} tutti_progress;

/* Copies rank 0's `data` to every rank, as MPI_Bcast does, and returns 0; anything else fails init.
 * tutti_init calls it once, on the calling thread, in a world of two or more. It may block, and
 * must not call Tutti. */
typedef int tutti_broadcast_callback(void *data, size_t bytes, void *arg);

/* The settings of a world. Each field wins over the environment variable beside it. A zero field
 * leaves the choice to the variable, and then to the default.
 *
 * Without a token, only processes of one user get into a job. Ranks on different hosts then need a
 * launcher's PMI or PMIx, a store, a broadcast, or the same key file, ~/.tutti/key. */
typedef struct tutti_config {
	size_t size;               /* sizeof(tutti_config); TUTTI_CONFIG sets it */
	int rank;                  /* RANK, or TUTTI_NO_RANK; 0 counts as set if world_size is */
	int world_size;            /* WORLD_SIZE; default 1 */
	const char *master_addr;   /* MASTER_ADDR: a name or address of rank 0's host */
	int master_port;           /* MASTER_PORT: where rank 0 listens during init */
	tutti_transport transport; /* TUTTI_TRANSPORT; default auto */
	tutti_loop loop;           /* TUTTI_LOOP; default auto */
	tutti_progress progress;   /* TUTTI_PROGRESS; default thread */
	const char *ifname;        /* TUTTI_IFNAME: 1 to 8 interfaces to use, as "eth0,eth1" */
	int64_t timeout_ms;        /* TUTTI_TIMEOUT: of init and operations; default 10 minutes */
	const char *token;         /* TUTTI_TOKEN: a secret that all ranks share; see below */
	int64_t host_timeout_ms;   /* TUTTI_HOST_TIMEOUT: the longest silence; default 30 s */

	tutti_log_level log;              /* TUTTI_LOG; default warning */
	tutti_log_callback *log_callback; /* gets the log's lines; default standard error */
	void *log_arg;                    /* is passed to it */
	const char *trace;                /* TUTTI_TRACE: a directory for the trace; default none */

	const char *job;                     /* TUTTI_JOB: only ranks with the same name meet */
	tutti_broadcast_callback *broadcast; /* passes on rank 0's address */
	void *broadcast_arg;                 /* is passed to it */
	const char *url;     /* TUTTI_URL: meet at "env://", "tcp://host:port" or "file:///path" */
	tutti_store *store;  /* passes on rank 0's address; keep it open until init is done */
	const char *address; /* TUTTI_ADDRESS: a name or address at which peers reach this rank */
	const char *ports;   /* TUTTI_PORTS: those to listen on, as "50000-50099"; default any */

	const char *mpi_plugin; /* TUTTI_MPI_PLUGIN: "openmpi", "mpich" or a path */
	const void *mpi_comm;   /* for TUTTI_TRANSPORT_MPI: an MPI_Comm *; default MPI_COMM_WORLD */
} tutti_config;

/* A pointer to a temporary, as an argument: `TUTTI_CONFIG(.loop = TUTTI_LOOP_EPOLL)`. */
#define TUTTI_CONFIG(...) TUTTI_SIZED(tutti_config, __VA_ARGS__)

/* Blocking forms. Both are TUTTI_INVALID inside a callback. */

/* Joins the job, and blocks until every rank has. Ranks may start in any order, and may be threads
 * of one process. What `config` leaves open comes from the environment or from the launcher
 * (mpirun, mpiexec, srun, torchrun, a Kubernetes indexed Job), and with neither the program is a
 * world of one. `*world` is the caller's until tutti_finalize, and NULL after a failure:
 * TUTTI_INVALID for a bad setting, or ranks or secrets that disagree, TUTTI_TIMEOUT if a rank does
 * not come, TUTTI_PEER_LOST if one dies, and TUTTI_UNSUPPORTED if io_uring, MPI or PMIx is not to
 * be had. */
TUTTI_API tutti_status tutti_init(const tutti_config *config, tutti_group **world);

/* Waits for pending collectives and sends, up to their deadlines, aborts all other pending work,
 * runs the remaining callbacks, and says goodbye to the peers. It frees the world, its subgroups
 * and its tutti_alloc memory. A future that the caller still holds stays readable until it is
 * released; one warning lists those that were never waited for or tested. Work that fails meanwhile
 * does not fail this call. Data of operations that have succeeded gets the world's timeout to reach
 * its peers. If some has to be dropped, the status is TUTTI_TIMEOUT or TUTTI_PEER_LOST, and the
 * world is freed all the same. TUTTI_INVALID for a subgroup. */
TUTTI_API tutti_status tutti_finalize(tutti_group *world);

/* Forms that do not block. They are for event loops, and may be called from a callback. */

/* Starts tutti_init, whose status the future gets. `*world` is set during the call, so that its
 * runtime can be embedded at once, but until the future has succeeded it has no ranks and refuses
 * operations. Whatever the outcome, tutti_finalize frees it. If the call itself fails, as for a bad
 * setting, `*world` is NULL, and the future is done and takes no callback. Only `config.broadcast`
 * and an MPI library can block here. */
TUTTI_API tutti_future *tutti_init_start(const tutti_config *config, tutti_group **world);

/* Starts what tutti_finalize would wait for: operations are drained or aborted, their callbacks
 * run, and the peers hear goodbye. Once the future is done, tutti_finalize waits for no peer.
 * Aborting it gives up that wait: tutti_finalize then aborts whatever is left. A second call gives
 * another reference to the same future. Where callbacks are confined to dispatch, it needs
 * dispatches to end. TUTTI_INVALID for a subgroup. */
TUTTI_API tutti_future *tutti_finalize_start(tutti_group *world);

/* The runtime. */

/* The runtime that a world and its subgroups share, or NULL for NULL. The world owns it. */
TUTTI_API tutti_runtime *tutti_group_runtime(tutti_group *group);

/* The loop in use, TUTTI_LOOP_URING or TUTTI_LOOP_EPOLL. TUTTI_LOOP_DEFAULT for NULL. */
TUTTI_API tutti_loop tutti_runtime_loop(const tutti_runtime *runtime);

#endif
