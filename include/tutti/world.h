/* Joining and leaving a job. The world is the group of all of the job's processes. */
#ifndef TUTTI_WORLD_H
#define TUTTI_WORLD_H

#include <tutti/base.h>
#include <tutti/device.h>
#include <tutti/observe.h>
#include <tutti/store.h>

/* Settings. */

/* The transport that carries data between ranks. */
typedef enum tutti_transport {
	TUTTI_TRANSPORT_DEFAULT = 0,
	TUTTI_TRANSPORT_AUTO = 1, /* shared memory within a host if possible, otherwise TCP */
	TUTTI_TRANSPORT_SHM = 2,  /* only shared memory */
	TUTTI_TRANSPORT_TCP = 3,  /* only TCP, even within a host */
	TUTTI_TRANSPORT_MPI = 4,  /* an MPI library, which also assigns the ranks */
	TUTTI_TRANSPORT_OFI = 5,  /* like AUTO, but libfabric (RDMA) in place of TCP; unencrypted */
	TUTTI_TRANSPORT_OFI_ONLY = 6, /* libfabric even within a host */
} tutti_transport;

/* The kernel interface that Tutti's event loop uses. Both support every feature. */
typedef enum tutti_loop {
	TUTTI_LOOP_DEFAULT = 0,
	TUTTI_LOOP_AUTO = 1,  /* io_uring, or epoll if the kernel refuses io_uring */
	TUTTI_LOOP_URING = 2, /* only io_uring */
	TUTTI_LOOP_EPOLL = 3,
} tutti_loop;

/* Which threads advance pending operations. */
typedef enum tutti_progress {
	TUTTI_PROGRESS_DEFAULT = 0,
	TUTTI_PROGRESS_THREAD = 1, /* a progress thread, whenever no caller is waiting */
	TUTTI_PROGRESS_CALLER = 2, /* only callers, inside test, wait and dispatch */
} tutti_progress;

/* Whether TCP connections between hosts use TLS. All ranks of a job must agree. */
typedef enum tutti_encrypt {
	TUTTI_ENCRYPT_DEFAULT = 0,
	TUTTI_ENCRYPT_ON = 1,
	TUTTI_ENCRYPT_OFF = 2, /* for a network on which nobody can read or alter traffic */
} tutti_encrypt;

/* Whether processes can join the job while it runs. All ranks of a job must agree. */
typedef enum tutti_elastic {
	TUTTI_ELASTIC_DEFAULT = 0,
	TUTTI_ELASTIC_ON = 1,
	TUTTI_ELASTIC_OFF = 2,
} tutti_elastic;

/* A function that copies rank 0's `data` to every rank, as MPI_Bcast does. It returns 0 on success,
 * and any other value makes init fail. In a world of two or more ranks, tutti_init calls it once,
 * on the calling thread. It may block, but must not call Tutti. */
typedef int tutti_broadcast_callback(void *data, size_t bytes, void *arg);

/* The settings of a world. A field overrides the environment variable that its comment names. If
 * the field is zero, the variable applies, and otherwise the default.
 *
 * Without a token, only processes of the same user can join a job. Ranks on different hosts then
 * need a launcher with PMI or PMIx, a store, a broadcast function, or the same key file,
 * ~/.tutti/key. */
typedef struct tutti_config {
	size_t size;               /* sizeof(tutti_config); TUTTI_CONFIG sets it */
	int rank;                  /* RANK, or TUTTI_NO_RANK; 0 is rank 0 if world_size is set */
	int world_size;            /* WORLD_SIZE; default 1 */
	const char *master_addr;   /* MASTER_ADDR: a name or address of rank 0's host */
	int master_port;           /* MASTER_PORT: where rank 0 listens during init */
	tutti_transport transport; /* TUTTI_TRANSPORT; default auto */
	tutti_loop loop;           /* TUTTI_LOOP; default auto */
	tutti_progress progress;   /* TUTTI_PROGRESS; default thread */
	const char *ifname;        /* TUTTI_IFNAME: 1 to 8 interfaces to use, as "eth0,eth1" */
	int64_t timeout_ms;        /* TUTTI_TIMEOUT: for init and operations; default 10 min */
	const char *token;         /* TUTTI_TOKEN: a secret that all ranks share */
	int64_t host_timeout_ms;   /* TUTTI_HOST_TIMEOUT: until a silent host is lost; 30 s */

	tutti_log_level log;              /* TUTTI_LOG; default warning */
	tutti_log_callback *log_callback; /* receives the log; default standard error */
	void *log_arg;                    /* its last argument */
	const char *trace;                /* TUTTI_TRACE: a directory for the trace; default none */

	const char *job;                     /* TUTTI_JOB: a name that all ranks share */
	tutti_broadcast_callback *broadcast; /* distributes rank 0's address */
	void *broadcast_arg;                 /* its last argument */
	const char *url;     /* TUTTI_URL: "env://", "tcp://host:port" or "file:///path" */
	tutti_store *store;  /* distributes rank 0's address; keep it open until init is done */
	const char *address; /* TUTTI_ADDRESS: a name or address at which peers reach this rank */
	const char *ports;   /* TUTTI_PORTS: the range to listen on, such as "50000-50099" */

	const char *mpi_plugin; /* TUTTI_MPI_PLUGIN: "openmpi", "mpich" or a path */
	const void *mpi_comm;   /* for TUTTI_TRANSPORT_MPI: an MPI_Comm *; default MPI_COMM_WORLD */

	tutti_encrypt encrypt; /* TUTTI_ENCRYPT; default on */
	tutti_elastic elastic; /* TUTTI_ELASTIC; default off */

	tutti_backend backend; /* TUTTI_BACKEND: the world's, for device memory; default auto */
	int pinned_limit_mib;  /* TUTTI_PINNED_LIMIT: the memory that staging pins; default 512 */
} tutti_config;

/* Builds a configuration for use as an argument, as in `TUTTI_CONFIG(.loop = TUTTI_LOOP_EPOLL)`. */
#define TUTTI_CONFIG(...) TUTTI_SIZED(tutti_config, __VA_ARGS__)

/* Blocking forms. Inside a callback, both fail with TUTTI_INVALID. */

/* Joins the job, and blocks until every rank has joined. Ranks may start in any order, and may be
 * threads of one process. Settings that `config` leaves unset come from the environment or from the
 * launcher (mpirun, mpiexec, srun, torchrun or a Kubernetes indexed Job). With no settings and no
 * launcher, the world has one rank. The caller owns `*world` until tutti_finalize.
 *
 * If the job is elastic and already running, the call waits until tutti_group_grow or
 * tutti_group_recover admits this process, and `*world` is that new group.
 *
 * After a failure, `*world` is NULL. The status is TUTTI_INVALID for a bad setting or if the ranks'
 * settings or secrets conflict, TUTTI_TIMEOUT if a rank does not arrive, TUTTI_PEER_LOST if a rank
 * dies, and TUTTI_UNSUPPORTED if io_uring, MPI or PMIx is required but not available. */
TUTTI_API tutti_status tutti_init(const tutti_config *config, tutti_group **world);

/* Leaves the job. It waits for pending collectives and sends until their deadlines, aborts all
 * other pending work, runs the remaining callbacks, and tells the peers that this rank is leaving.
 * It then frees the world, its subgroups and its tutti_alloc memory. A future that you still hold
 * stays readable until you release it, and a warning lists those that were never waited for or
 * tested.
 *
 * An operation that fails during this call does not make the call fail. Data of successful
 * operations gets up to the world's timeout to reach the peers. If some of it must be dropped, the
 * status is TUTTI_TIMEOUT or TUTTI_PEER_LOST, but the world is still freed. Passing a subgroup is
 * TUTTI_INVALID. */
TUTTI_API tutti_status tutti_finalize(tutti_group *world);

/* Nonblocking forms. These are meant for event loops, and may be called from a callback. */

/* Starts to join the job, and returns a future with the status that tutti_init would return.
 * `*world` is set before the call returns, so you can attach its runtime to an event loop at once.
 * Until the future succeeds, the world has no ranks and refuses operations. Free it with
 * tutti_finalize whether or not the future succeeds.
 *
 * If the call fails at once, as for a bad setting, `*world` is NULL, and the future is already done
 * and accepts no callback. The call blocks only in `config.broadcast` or in an MPI library. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_init_start(const tutti_config *config,
							 tutti_group **world);

/* Starts the part of tutti_finalize that waits: it finishes or aborts the pending operations, runs
 * their callbacks, and tells the peers that this rank is leaving. When the future is done, call
 * tutti_finalize, which then waits for no peer. If you abort the future, tutti_finalize aborts the
 * remaining work instead. A second call returns another reference to the same future. If callbacks
 * are confined to tutti_runtime_dispatch, keep dispatching until the future is done. Passing a
 * subgroup is TUTTI_INVALID. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_finalize_start(tutti_group *world);

/* The runtime. */

/* Returns the runtime that a world and its subgroups share, or NULL if `group` is NULL. The world
 * owns the runtime. */
TUTTI_API tutti_runtime *tutti_group_runtime(tutti_group *group);

/* Returns TUTTI_LOOP_URING or TUTTI_LOOP_EPOLL, whichever is in use, or TUTTI_LOOP_DEFAULT if
 * `runtime` is NULL. */
TUTTI_API tutti_loop tutti_runtime_loop(const tutti_runtime *runtime);

#endif
