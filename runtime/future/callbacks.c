/* Registers and runs callbacks. */
#include "runtime/future/callbacks.h"

#include "runtime/future/future.h"

#define PASS_CALLBACKS 64

struct callback {
	struct future_listener listener;
	void (*function)(tutti_future *, void *);
	void *arg;
};

static _Thread_local unsigned depth;

bool callbacks_inside(void)
{
	return depth > 0;
}

void callback_enter(tutti_runtime *runtime)
{
	depth++;
	runtime_unlock(runtime);
}

void callback_leave(tutti_runtime *runtime)
{
	runtime_lock(runtime);
	depth--;
}

NOINLINE int callbacks_run_until(tutti_runtime *runtime, int64_t deadline)
{
	int count = 0;

	if (runtime->calling)
		return 0;
	runtime->calling = true;
	for (; !list_empty(&runtime->due) && !runtime_attached_elsewhere(runtime); count++) {
		if (deadline == NEVER ? count == PASS_CALLBACKS
				      : count && loop_now(&runtime->loop) > deadline)
			break;

		struct task *task = OWNER(list_pop(&runtime->due), struct task, link);

		task->run(task);
	}
	runtime->calling = false;

	/* A waiting thread may now be able to return, or may have to run the remaining
	 * callbacks. */
	if (count && runtime->sleepers)
		condition_wake(&runtime->changed);
	if (count && runtime->state == PROGRESS_ASLEEP)
		loop_wake(&runtime->loop);
	return count;
}

static void run_callback(struct task *task)
{
	struct callback *callback = OWNER(task, struct callback, listener.task);
	tutti_future *future = callback->listener.future;
	tutti_runtime *runtime = future->runtime;

	future->seen = true;
	callback_enter(runtime);
	callback->function(future, callback->arg);
	callback_leave(runtime);
	future->callbacks--;
	future_unlisten(&callback->listener);
	pool_return(&runtime->pool, callback, sizeof(*callback));
}

static tutti_status add_callback(tutti_future *future, void (*function)(tutti_future *, void *),
				 void *arg)
{
	tutti_runtime *runtime = future->runtime;

	if (runtime->phase >= RUNTIME_CLOSING)
		return error_set(error_last(), TUTTI_INVALID,
				 "no callback can be added to %s: its world has been finalized",
				 future->name);

	struct callback *callback = pool_take(&runtime->pool, sizeof(*callback));
	if (!callback)
		return error_set(error_last(), TUTTI_NO_MEMORY,
				 "there is no memory for a callback");
	callback->function = function;
	callback->arg = arg;
	future->callbacks++;
	future_listen(runtime, future_observe(future), &callback->listener, run_callback, true);
	if (future_pending(future))
		runtime_expect(runtime);
	return TUTTI_OK;
}

tutti_status tutti_on_done(tutti_future *future, void (*callback)(tutti_future *, void *),
			   void *arg)
{
	if (!future || !future->runtime) /* a constant future has no loop to run a callback */
		return future_report(future);
	if (!callback)
		return error_set(error_last(), TUTTI_INVALID, "callback is NULL");
	runtime_lock(future->runtime);

	tutti_status status = add_callback(future, callback, arg);
	runtime_leave(future->runtime);
	return status;
}
