/* The master's lock and reference count. The last master_unlock frees the master. */
#include "workers/master.h"

#include "runtime/base/memory.h"

#include <sched.h>

void master_lock(tutti_master *master)
{
	pthread_mutex_lock(&master->lock);
	master->references++;
}

void master_unlock(tutti_master *master)
{
	bool last = --master->references == 0;

	pthread_mutex_unlock(&master->lock);
	if (!last)
		return;
	tutti_release(master->lifetime);
	tutti_group_release(master->control);
	pthread_mutex_destroy(&master->lock);
	memory_free(master);
}

bool master_watch(tutti_master *master, tutti_future *future,
		  void (*callback)(tutti_future *future, void *arg), void *arg)
{
	if (tutti_on_done(future, callback, arg) == TUTTI_OK) {
		master->references++;
		return true;
	}
	tutti_abort(future);
	while (tutti_test(future) == TUTTI_PENDING) /* brief: an abort waits for no peer */
		sched_yield();
	return false;
}
