/* A non-blocking NCCL communicator, and the thread that does what may take long: loading NCCL, init
 * and abort. The loop calls NCCL only between the two, so never at the same time as that thread. */
#ifndef GPU_NCCL_COMMUNICATOR_H
#define GPU_NCCL_COMMUNICATOR_H

#include "gpu/world.h"

enum phase {
	PHASE_NEW,
	PHASE_PREPARED, /* NCCL is loaded, and rank 0 has the `id` */
	PHASE_JOINED,
	PHASE_GONE,
};

struct communicator {
	struct list link; /* in the world's */
	struct loop *loop;
	struct device *device;
	int rank, size;

	/* The thread's to write while it is on its way to a phase. */
	ncclUniqueId id;
	ncclComm_t handle;
	struct stream stream;
	struct error failure;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t told;
	_Atomic enum phase goal, phase;
	struct watch news;

	unsigned users;      /* when the last has gone, it is aborted */
	struct task *client; /* scheduled at each new phase */

	/* For launch.c. */
	uint64_t history; /* equal on two ranks if they have committed the same launches to it */
	struct list launches; /* those, while they are pending */
	struct timer watchdog;
	bool doomed; /* the watchdog has seen it fail */
};

/* With one user, and on its way to PHASE_PREPARED. NULL on failure. */
struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error);

/* Sends it on to a later phase. It gets there even if it fails on the way. */
void communicator_aim(struct communicator *communicator, enum phase goal);

/* Once it has joined, and unless it is to go: TUTTI_OK, TUTTI_PENDING while a launch is under way,
 * or its failure. */
tutti_status communicator_state(struct communicator *communicator);
/* Notes the failure of a call. True if there was none. */
bool communicator_accepts(struct communicator *communicator, ncclResult_t result, const char *call);

void communicator_drop(struct communicator *communicator);

/* Waits for all of them to go. None has a user. */
void communicators_join(struct device_world *world);

#endif
