/* Allocates and frees a runtime, and wakes the owner of its loop. */
#include "runtime/runtime.h"

#include <sys/eventfd.h>

tutti_runtime *runtime_new(void)
{
	tutti_runtime *runtime = memory_zalloc(1, sizeof(*runtime));

	if (!runtime)
		return NULL;
	list_init(&runtime->pending);
	list_init(&runtime->finished);
	list_init(&runtime->aborting);
	list_init(&runtime->due);
	list_init(&runtime->deferred.work);
	runtime->embedding.eventfd = runtime->embedding.fd = -1;
	return runtime;
}

NOINLINE void runtime_abandon(tutti_runtime *runtime)
{
	bool unused = list_empty(&runtime->finished);

	pool_empty(&runtime->pool);
	runtime_unlock(runtime);
	if (unused)
		memory_free(runtime);
}

void runtime_report_busy(tutti_runtime *runtime)
{
	struct embedding *embedding = &runtime->embedding;

	if (embedding->busy == runtime_is_busy(runtime))
		return;
	embedding->busy = !embedding->busy;
	if (embedding->state && embedding->adapter.keep_alive)
		embedding->adapter.keep_alive(embedding->state, embedding->busy);
}

void runtime_request_dispatch(tutti_runtime *runtime)
{
	struct embedding *embedding = &runtime->embedding;

	if (!embedding->signalled &&
	    (embedding->posted || embedding->progressed || runtime_has_callbacks(runtime) ||
	     embedding->busy != runtime_is_busy(runtime)))
		embedding->signalled = eventfd_write(embedding->eventfd, 1) == 0;
}

/* The embedder may sleep at any time after this, so all further work has to wake it. */
static void alert_embedder(tutti_runtime *runtime)
{
	if (runtime->embedding.state && !runtime_attached_elsewhere(runtime))
		runtime_report_busy(runtime);
	runtime_request_dispatch(runtime);

	/* Peers make a system call to wake an armed loop, so it is not armed if a poll is coming.
	 */
	bool poll_coming = runtime->calling || runtime->embedding.signalled;
	if (!runtime->threaded && runtime->owner == OWNED_BY_EMBEDDER && !poll_coming &&
	    !loop_arm(&runtime->loop))
		loop_wake(&runtime->loop);
}

NOINLINE void runtime_alert(tutti_runtime *runtime)
{
	if (runtime->state == PROGRESS_ASLEEP)
		loop_wake(&runtime->loop);
	if (runtime->embedded)
		alert_embedder(runtime);
	if (runtime->state == PROGRESS_STANDBY && runtime->owner != OWNED_BY_CALLER &&
	    (runtime->owner == OWNED_BY_THREAD || runtime_has_callbacks_for_thread(runtime))) {
		runtime_hand_over(runtime, OWNED_BY_THREAD);
		runtime->state = PROGRESS_AWAKE;
		condition_wake(&runtime->standby);
	}
}

tutti_loop tutti_runtime_loop(const tutti_runtime *runtime)
{
	return runtime ? runtime->loop.poller.class->kind : TUTTI_LOOP_DEFAULT;
}
