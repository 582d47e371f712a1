/* A runtime's life, its lock, and the waking of whoever has to drive it. */
#include "runtime/runtime.h"

#include "runtime/embed.h"
#include "runtime/future/callbacks.h"
#include "runtime/progress.h"

#include <errno.h>

static void destroy(tutti_runtime *runtime)
{
	pool_empty(&runtime->pool);
	memory_free(runtime);
}

tutti_runtime *runtime_new(void)
{
	tutti_runtime *runtime = memory_zalloc(1, sizeof(*runtime));

	if (!runtime)
		return NULL;
	list_init(&runtime->pending);
	list_init(&runtime->finished);
	list_init(&runtime->aborting);
	list_init(&runtime->due);
	runtime->host.bell = runtime->host.fd = -1;
	return runtime;
}

tutti_runtime *runtime_open(tutti_loop kind, bool threaded, struct error *error)
{
	tutti_runtime *runtime = runtime_new();

	if (!runtime) {
		error_system(error, ENOMEM, "cannot create the runtime");
		return NULL;
	}
	runtime->threaded = threaded;

	if ((threaded ? progress_start(runtime, kind, error)
		      : loop_open(&runtime->loop, kind, false, error)) == TUTTI_OK)
		return runtime;
	destroy(runtime);
	return NULL;
}

void runtime_close(tutti_runtime *runtime)
{
	host_close(runtime);
	/* Other threads may still be on their way out of a wait. */
	while (runtime->sleepers || runtime->driving) {
		runtime_alert(runtime);
		condition_wait(&runtime->changed, &runtime->lock, loop_deadline(&runtime->loop, 1));
	}
	if (runtime->threaded)
		progress_stop(runtime);
	else
		loop_close(&runtime->loop);
	runtime->urgent = false;
	runtime->closed = true;
	pool_empty(&runtime->pool);
	runtime_abandon(runtime);
}

NOINLINE void runtime_abandon(tutti_runtime *runtime)
{
	bool unused = list_empty(&runtime->finished);

	runtime_unlock(runtime);
	if (unused)
		destroy(runtime);
}

NOINLINE void runtime_alert(tutti_runtime *runtime)
{
	if (runtime->asleep)
		loop_wake(&runtime->loop);
	if (runtime->embedded)
		host_update(runtime);
	if (runtime->threaded) {
		bool wanted =
			runtime->urgent || (callbacks_wait(runtime) &&
					    !runtime->callers_call_back && !runtime->confined);

		if (wanted && runtime->dozing && !runtime->driving) {
			runtime->dozing = false;
			runtime->urgent = true;
			condition_wake(&runtime->nudge);
		}
	}
}

tutti_loop tutti_runtime_loop(const tutti_runtime *runtime)
{
	return runtime ? loop_kind(&runtime->loop) : TUTTI_LOOP_DEFAULT;
}
