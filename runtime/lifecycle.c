/* Opens and closes a runtime. A progress thread opens and closes the loop itself, because io_uring
 * ties a single-issuer ring to the thread that creates it. */
#include "runtime/lifecycle.h"

#include "runtime/base/thread.h"
#include "runtime/embed.h"
#include "runtime/progress.h"

#include <errno.h>

struct thread_start {
	tutti_runtime *runtime;
	tutti_loop kind;
	struct error *error;
	tutti_status status; /* TUTTI_PENDING until the thread has tried to open the loop */
};

static void *thread_main(void *arg)
{
	struct thread_start *start = arg;
	tutti_runtime *runtime = start->runtime;

	pthread_setname_np(pthread_self(), "tutti");
	runtime_lock(runtime);
	start->status = loop_open(&runtime->loop, start->kind, true, start->error);
	condition_wake(&runtime->changed);
	if (start->status == TUTTI_OK) {
		progress_run_thread(runtime);
		loop_close(&runtime->loop);
	}
	runtime_unlock(runtime);
	return NULL;
}

static tutti_status start_thread(tutti_runtime *runtime, tutti_loop kind, struct error *error)
{
	struct thread_start start = {runtime, kind, error, TUTTI_PENDING};
	int code = thread_create(&runtime->thread, thread_main, &start);

	if (code)
		return error_system(error, code, "cannot start the progress thread");

	runtime_lock(runtime);
	while (start.status == TUTTI_PENDING)
		condition_wait(&runtime->changed, &runtime->lock, NEVER);
	runtime_unlock(runtime);
	if (start.status != TUTTI_OK)
		pthread_join(runtime->thread, NULL);
	return start.status;
}

static void stop_thread(tutti_runtime *runtime)
{
	runtime->phase = RUNTIME_STOPPING;
	loop_wake(&runtime->loop);
	condition_wake(&runtime->standby);
	runtime_unlock(runtime);
	pthread_join(runtime->thread, NULL);
	runtime_lock(runtime);
}

tutti_runtime *runtime_open(tutti_loop kind, bool threaded, struct error *error)
{
	tutti_runtime *runtime = runtime_new();

	if (!runtime) {
		error_system(error, ENOMEM, "cannot create the runtime");
		return NULL;
	}
	runtime->threaded = threaded;
	if ((threaded ? start_thread(runtime, kind, error)
		      : loop_open(&runtime->loop, kind, false, error)) == TUTTI_OK)
		return runtime;
	memory_free(runtime);
	return NULL;
}

void runtime_close(tutti_runtime *runtime)
{
	embed_close(runtime);
	/* Other threads may not have returned from their waits yet. */
	while (runtime_has_waiters(runtime)) {
		runtime_alert(runtime);
		condition_wait(&runtime->changed, &runtime->lock, loop_deadline(&runtime->loop, 1));
	}
	if (runtime->threaded)
		stop_thread(runtime);
	else
		loop_close(&runtime->loop);
	runtime_hand_over(runtime, OWNED_BY_NOBODY);
	runtime->phase = RUNTIME_CLOSED;
	runtime_abandon(runtime);
}
