/* The life of a master, which its last callback frees. */
#include "workers/master.h"

#include "runtime/base/memory.h"

#include <sched.h>

void master_resume(tutti_master *master)
{
	pthread_mutex_lock(&master->lock);
}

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
	tutti_release(master->life);
	tutti_group_release(master->line);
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
	while (tutti_test(future) == TUTTI_PENDING) /* an abort waits for no peer */
		sched_yield();
	return false;
}

static void on_life_ended(tutti_future *life, void *arg)
{
	tutti_master *master = arg;

	(void)life;
	master_resume(master);
	for (int rank = 0; rank < master->size; rank++)
		if (rank != tutti_rank(master->line))
			channel_hang_up(&master->channels[rank], TUTTI_ABORTED,
					"the master stopped waiting for its workers");
	master_unlock(master);
}

static tutti_status start(tutti_master *master, tutti_group *group, struct error *error)
{
	for (int rank = 0; rank < master->size; rank++)
		channel_init(&master->channels[rank], master, rank);
	if (wire_join(group, &master->line, error) != TUTTI_OK)
		return error->status;

	master->life = tutti_promise(master->line);
	if (tutti_test(master->life) != TUTTI_PENDING ||
	    !master_watch(master, master->life, on_life_ended, master))
		return error_set(error, TUTTI_NO_MEMORY, "no memory for a master");
	return TUTTI_OK;
}

tutti_status tutti_master_open(tutti_group *group, tutti_master **master)
{
	struct error *error = error_last();

	if (master)
		*master = NULL;
	if (!group || !master)
		return error_set(error, TUTTI_INVALID, "tutti_master_open: %s is NULL",
				 group ? "master" : "group");

	int size = tutti_size(group);
	tutti_master *made = memory_zalloc(1, sizeof(*made) + size * sizeof(struct channel));
	if (!made)
		return error_set(error, TUTTI_NO_MEMORY, "no memory for a master of %d ranks",
				 size);
	made->size = size;
	pthread_mutex_init(&made->lock, NULL);

	master_lock(made);
	tutti_status status = start(made, group, error);
	if (status == TUTTI_OK)
		*master = made;
	master_unlock(made);
	return status;
}
