/* The public functions that test a future or wait for it. progress.c does the driving. */
#include "runtime/future/callbacks.h"
#include "runtime/future/future.h"
#include "runtime/progress.h"

#define WAITS_PER_POLL 64 /* waits for finished futures between calls of progress_poll_idle */

tutti_status tutti_test(tutti_future *future)
{
	if (!future)
		return future_report(future);
	future_observe(future);
	if (future_status(future) == TUTTI_PENDING) {
		runtime_lock(future->runtime);
		if (future->runtime->deferred.count)
			future->runtime->deferred.finish(future->runtime, future, false);
		if (future_pending(future))
			progress_test(future->runtime, future);
		else if (++future->runtime->polls % WAITS_PER_POLL == 0)
			progress_poll_idle(future->runtime);
		runtime_leave(future->runtime);
	}
	return future_report(future);
}

/* The slow path of a wait, which drives the loop, sleeps or runs callbacks. */
HOT static tutti_status wait_for(tutti_future *future, int64_t ms)
{
	tutti_runtime *runtime = future->runtime;

	if (ms == 0 && future_pending(future))
		progress_test(runtime, future);
	if (runtime->phase != RUNTIME_CLOSED && !callbacks_inside())
		progress_wait(runtime, future, loop_deadline(&runtime->loop, ms));
	else if (ms != 0 && future_pending(future))
		return error_set(
			error_last(), TUTTI_INVALID,
			"a callback cannot wait for %s, which is pending; register another "
			"callback with tutti_on_done",
			future->name);
	return future_report(future);
}

static inline tutti_status wait_locked(tutti_future *future, int64_t ms)
{
	tutti_runtime *runtime = future->runtime;

	runtime->previous_posts = runtime->posts;
	runtime->posts = 0;
	if (UNLIKELY(runtime->phase == RUNTIME_CLOSED))
		return future_report(future);
	if (runtime->deferred.count && future_pending(future))
		runtime->deferred.finish(runtime, future, ms != 0);
	if (!future_pending(future) && UNLIKELY(++runtime->polls % WAITS_PER_POLL == 0))
		progress_poll_idle(runtime);
	if (future_pending(future) || future->callbacks || !list_empty(&runtime->due))
		return wait_for(future, ms);
	return future_report(future);
}

tutti_status tutti_wait(tutti_future *future, int64_t ms)
{
	if (!future || !future->runtime)
		return future_report(future);
	if (ms < TUTTI_FOREVER)
		return error_set(error_last(), TUTTI_INVALID,
				 "ms is %lld; it must be 0 or more, or TUTTI_FOREVER",
				 (long long)ms);
	future_observe(future);
	runtime_lock(future->runtime);

	tutti_status status = wait_locked(future, ms);
	runtime_leave(future->runtime);
	return status;
}

/* tutti_await cannot block inside a callback, yet its caller is about to reuse the buffers. So this
 * aborts the work, and polls until a device has released them. If the running callback is the
 * `next` of an aborted tutti_then, the work can end only after the callback has returned. */
COLD static void abort_awaited(tutti_future *future)
{
	tutti_runtime *runtime = future->runtime;

	future_abort(future);
	while (future_pending(future) && !(runtime->step && runtime->step->aborting))
		progress_test(runtime, future);
	error_append(error_last(), "; tutti_await has aborted it");
	future->seen = true;
}

HOT tutti_status tutti_await(tutti_future *future)
{
	if (!future || !future->runtime)
		return future_report(future);

	tutti_runtime *runtime = future->runtime;
	runtime_lock(runtime);

	tutti_status status = wait_locked(future, TUTTI_FOREVER);
	if (UNLIKELY(future_pending(future)))
		abort_awaited(future);
	future_observe(future);
	future_drop(future);
	if (UNLIKELY(runtime->phase == RUNTIME_CLOSED))
		runtime_abandon(runtime);
	else
		runtime_leave(runtime);
	return status;
}
