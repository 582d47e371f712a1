/* A non-blocking NCCL communicator, with a thread for the slow steps: loading NCCL, init and abort.
 * The thread also makes the launches, because NCCL before 2.26 keeps a launch in thread-local
 * storage until the communicator's next call. The loop only queries the state, and never while the
 * thread is inside NCCL. */
#ifndef GPU_NCCL_COMMUNICATOR_H
#define GPU_NCCL_COMMUNICATOR_H

#include "gpu/device_op.h"
#include "runtime/base/units.h"

#define NCCL_POLL_LONGEST MILLISECOND /* the longest pause between two polls of NCCL */

enum phase {
	PHASE_NEW,
	PHASE_PREPARED, /* NCCL is loaded, and rank 0 has the `id` */
	PHASE_JOINED,
	PHASE_GONE,
};

/* Its task is scheduled whenever the communicator reaches a new phase. */
struct phase_listener {
	struct task task;
	struct list link;
};

struct communicator {
	struct list link; /* in device_world.communicators */
	struct loop *loop;
	struct device *device;
	int rank, size;

	/* The thread owns these while `phase` is behind `goal`, and while it runs a job. */
	ncclUniqueId id;
	ncclComm_t handle;
	struct stream stream;
	struct error failure;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wakeup;
	_Atomic enum phase goal, phase;
	void (*_Atomic job)(void *); /* NULL again once the job has returned */
	void *job_arg;
	struct watch phase_change;

	unsigned users; /* it is aborted when this drops to 0 */
	struct list listeners;

	/* For launch.c. */
	uint64_t history;     /* a hash of all launches committed to it, which ranks compare */
	struct list launches; /* committed launches that are still pending */
	struct timer watchdog;
	bool failure_seen; /* the watchdog has seen it fail */
};

/* Creates a communicator with one user, whose thread heads for PHASE_PREPARED. Returns NULL on
 * failure. */
struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error);

/* Tells the thread to advance to `goal`. It reaches that phase even if a step fails, and then sets
 * `failure`. */
void communicator_set_goal(struct communicator *communicator, enum phase goal);

/* Makes the thread run `job` in the device's context. The state must be TUTTI_OK, and `arg` must
 * stay valid until the communicator is no longer busy or has reached PHASE_GONE. */
void communicator_run(struct communicator *communicator, void (*job)(void *), void *arg);

static inline bool communicator_is_busy(const struct communicator *communicator)
{
	return communicator->job;
}

/* Call after PHASE_JOINED. Returns TUTTI_OK if it is idle, TUTTI_PENDING during a job or a launch,
 * TUTTI_ABORTED if its goal is PHASE_GONE, or the status of its failure. */
tutti_status communicator_state(struct communicator *communicator);
/* Returns true if an NCCL call has succeeded. Otherwise records the communicator's first
 * failure. */
bool communicator_check(struct communicator *communicator, ncclResult_t result, const char *call);

void communicator_drop(struct communicator *communicator);

/* Joins the threads of all the world's communicators, which must have no users left. */
void communicators_join(struct device_world *world);

#endif
