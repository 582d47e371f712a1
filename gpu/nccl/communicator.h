/* A non-blocking NCCL communicator, and the thread that does what may take long: loading NCCL, init
 * and abort. It makes the launches too, since NCCL before 2.26 keeps a launch in the storage of the
 * calling thread until that communicator's next call. The loop only asks for the state, and never
 * while the thread is in NCCL. */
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

/* Its task is scheduled at each new phase. */
struct phase_listener {
	struct task task;
	struct list link;
};

struct communicator {
	struct list link; /* in the world's */
	struct loop *loop;
	struct device *device;
	int rank, size;

	/* The thread's to write while it is on its way to a phase, or is busy. */
	ncclUniqueId id;
	ncclComm_t handle;
	struct stream stream;
	struct error failure;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wakeup;
	_Atomic enum phase goal, phase;
	void (*_Atomic job)(void *); /* until it has returned */
	void *job_arg;
	struct watch phase_change;

	unsigned users; /* when the last has gone, it is aborted */
	struct list listeners;

	/* For launch.c. */
	uint64_t history; /* equal on two ranks if they have committed the same launches to it */
	struct list launches; /* those, while they are pending */
	struct timer watchdog;
	bool failure_seen; /* the watchdog has seen it fail */
};

/* With one user, and on its way to PHASE_PREPARED. NULL on failure. */
struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error);

/* Sends it on to a later phase. It gets there even if it fails on the way. */
void communicator_set_goal(struct communicator *communicator, enum phase goal);

/* While its state is TUTTI_OK: has the thread run this, in the device's context. The argument must
 * last until it is no longer busy, or is gone. */
void communicator_run(struct communicator *communicator, void (*job)(void *), void *arg);

static inline bool communicator_is_busy(const struct communicator *communicator)
{
	return communicator->job;
}

/* Once it has joined: TUTTI_OK, TUTTI_PENDING while it is busy or a launch is under way, its
 * failure, or TUTTI_ABORTED if it is to go. */
tutti_status communicator_state(struct communicator *communicator);
/* Notes the failure of a call. True if there was none. */
bool communicator_check(struct communicator *communicator, ncclResult_t result, const char *call);

void communicator_drop(struct communicator *communicator);

/* Waits for all of them to go. None has a user. */
void communicators_join(struct device_world *world);

#endif
