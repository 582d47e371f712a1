/* An NCCL communicator, with a thread for all that can block: loading NCCL, init, the launches and
 * abort. The loop only queries the state, and never while the thread is inside NCCL. It is
 * non-blocking, so that an abort ends any wait for other ranks, except in the releases where that
 * hangs. */
#ifndef GPU_NCCL_COMMUNICATOR_H
#define GPU_NCCL_COMMUNICATOR_H

#include "gpu/device_op.h"

#include <semaphore.h>

#define NCCL_POLL_LONGEST MILLISECOND /* the longest pause between two polls of NCCL */

struct communicator {
	struct list link; /* in device_world.communicators */
	struct loop *loop;
	struct device *device;
	int rank, size;
	uint64_t origin; /* the same on all its ranks, and for no other communicator */

	/* The thread owns these while it has a job, and once it is `aborted`. */
	ncclUniqueId id;
	ncclComm_t handle;
	ncclComm_t parent; /* if not NULL, the init shrinks this one, and then aborts it */
	int *excluded, excluded_count; /* the parent's ranks that are left out */
	struct stream stream;
	struct stream target; /* of the launch that is being made: `stream`, or a captured one */
	struct error failure;
	atomic_bool blocking;
	CUdeviceptr scratch; /* of the launch that is being made, or 0 */

	pthread_t thread;
	sem_t wakeup;
	void (*_Atomic job)(void *); /* NULL again once the job has returned */
	void *job_arg;
	atomic_bool aborted;   /* the thread has been told to abort */
	atomic_bool stopped;   /* the thread runs no more jobs */
	atomic_bool drained;   /* no kernel is running on `stream`, and none will */
	atomic_bool exited;    /* ncclCommAbort has returned */
	pthread_t interrupter; /* a second thread, which may have to abort a blocking launch */
	bool has_interrupter;
	pthread_mutex_t aborting; /* held in ncclCommAbort, and guards `has_aborted` */
	bool has_aborted;

	unsigned users; /* at 0 it is aborted, and a later communicator_new or finalize frees it */

	/* For launch.c and build.c. */
	bool connected; /* every rank's init has succeeded */
	bool in_graphs; /* a launch has been captured, so ncclCommAbort waits for the graph's end */
	uint64_t history;     /* a hash of all launches committed to it, which ranks compare */
	struct list launches; /* committed launches that are still pending */
	struct timer watchdog;
	bool failure_seen; /* the watchdog has seen it fail */

	int members[]; /* the world's rank for each of its own */
};

/* Creates a communicator with one user, or returns NULL. Its first job loads NCCL and, on rank 0,
 * gets the `id`. A job that fails sets `failure`. */
struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error);

/* Whether ncclCommShrink can make the group's communicator from this one. */
bool communicator_can_shrink_to(struct communicator *parent, const tutti_group *group);
/* Makes `communicator` take over NCCL's handle from `parent`, for its init. Without memory, returns
 * false. */
bool communicator_inherit(struct communicator *communicator, struct communicator *parent);

/* The second job, whose argument is the communicator. It connects to the other ranks. */
void communicator_init(void *arg);

/* Makes the thread run `job` in the device's context. The communicator must be idle and must not
 * have failed. `arg` must stay valid until it is no longer busy or has `exited`. */
void communicator_run(struct communicator *communicator, void (*job)(void *), void *arg);

static inline bool communicator_is_busy(const struct communicator *communicator)
{
	return communicator->job;
}

/* Call after communicator_init. Returns TUTTI_OK if it is idle, TUTTI_PENDING during a job or a
 * launch, TUTTI_ABORTED once it is aborted, or the status of its failure. */
tutti_status communicator_state(struct communicator *communicator);
/* For a job: waits until NCCL has finished its last call. Returns false if that has failed, or the
 * communicator is aborted. */
bool communicator_settle(struct communicator *communicator);
/* Returns true if an NCCL call has succeeded. Otherwise records the communicator's first
 * failure. */
bool communicator_check(struct communicator *communicator, ncclResult_t result, const char *call);

void communicator_abort(struct communicator *communicator);
/* Drops the reference in *reference, if there is one, and sets it to NULL. */
void communicator_drop(struct communicator **reference);

/* Joins the threads of all the world's communicators, which must have no users left. A thread that
 * NCCL may keep forever is left behind. */
void communicators_join(struct device_world *world);

#endif
