/* The master's state. A command is one public call; it sends a parcel down the channel of each
 * worker that it involves, and leaves a ticket there to collect the reply.
 *
 * The user's abort never reaches a message to or from a worker, since those use only memory of
 * ours. So every request is run and answered, and the workers stay in step.
 *
 * One lock guards it all. Tutti runs no callback inside the calls that are made under it. */
#ifndef WORKERS_MASTER_H
#define WORKERS_MASTER_H

#include "runtime/base/list.h"
#include "workers/protocol.h"

#include <pthread.h>

struct tutti_master {
	pthread_mutex_t lock;
	size_t references; /* one for each callback to come, and for each holder of the lock */
	tutti_group *control;
	tutti_future *lifetime;           /* a promise that shutdown or tutti_finalize ends */
	uint64_t deliveries, collectives; /* so far */
	int size;
	struct worker_proxy
		*proxies; /* by rank, in the same allocation; the master's own is unused */
};

void master_lock(tutti_master *master);
void master_unlock(tutti_master *master); /* may free the master */

/* Arranges for a callback, which starts with master_resume. Without memory for that, it ends the
 * future and returns false. Either way the caller keeps its reference. */
bool master_watch(tutti_master *master, tutti_future *future,
		  void (*callback)(tutti_future *future, void *arg), void *arg);
void master_resume(tutti_master *master);

#endif
