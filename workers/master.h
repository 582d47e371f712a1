/* The master's state. Each public call makes a command, which sends a request to the proxy of each
 * worker that it involves, and queues there for the reply.
 *
 * Messages to and from workers use only Tutti's own memory, so a user's abort never has to cancel
 * them. Every request is therefore run and answered, and the workers stay in step.
 *
 * One lock guards all of this. Tutti never runs a callback inside the calls that are made under
 * it. */
#ifndef WORKERS_MASTER_H
#define WORKERS_MASTER_H

#include "runtime/base/list.h"
#include "workers/protocol.h"

#include <pthread.h>

struct tutti_master {
	pthread_mutex_t lock;
	size_t references; /* one for each pending callback and each holder of the lock */
	tutti_group *control;
	tutti_future *lifetime;           /* a promise, which shutdown or tutti_finalize aborts */
	uint64_t deliveries, collectives; /* counters */
	int size;
	struct worker_proxy *proxies; /* by rank; the master's own is unused */
};

void master_lock(tutti_master *master);
void master_unlock(tutti_master *master); /* may free the master */

/* Registers a callback on `future`, which must take `lock` directly and end with master_unlock.
 * If there is no memory for that, it aborts the future and returns false. The caller keeps its
 * reference. */
bool master_watch(tutti_master *master, tutti_future *future,
		  void (*callback)(tutti_future *future, void *arg), void *arg);

#endif
