/* Turns CUDA events and streams into futures, and makes streams wait for futures. */
#include "gpu/backend.h"
#include "runtime/future/compose.h"

struct event_future {
	tutti_future future;
	struct fences *fences;
	struct fence fence;
};

static void abort_event_future(tutti_future *future)
{
	struct event_future *event_future = (struct event_future *)future;

	fence_stop(event_future->fences, &event_future->fence);
	future_fail(future, TUTTI_ABORTED, "the wait for the %s was aborted", future->name);
}

static const struct future_class event_future_class = {.abort = abort_event_future};

static void on_passed(struct task *task)
{
	struct event_future *event_future = OWNER(task, struct event_future, fence.task);
	const struct error *failure = &event_future->fences->failure;

	fence_stop(event_future->fences, &event_future->fence);
	if (event_future->fence.failed)
		future_fail(&event_future->future, failure->status,
			    "the wait for the %s failed: %s", event_future->future.name,
			    failure->text);
	else
		future_finish(&event_future->future, TUTTI_OK, NULL);
}

static tutti_future *watch_event(struct world *world, const char *name, struct event *event)
{
	struct error *error = error_last();

	if (world->state != WORLD_OPEN)
		return world_refusal(world);
	if (!event->handle || !device_world_of(world, error))
		return future_failed(world->runtime, name, error->status, "%s", error->text);

	struct event_future *event_future = (struct event_future *)future_new(
		world->runtime, &event_future_class, sizeof(*event_future), name);
	if (!event_future)
		return future_constant(FAILURE_NO_MEMORY);
	event_future->fences = &world->device->fences;
	fence_start(event_future->fences, &event_future->fence, *event, on_passed);
	event->handle = NULL;
	return &event_future->future;
}

/* If `event` has no handle, the future fails with the thread's last error. */
static tutti_future *future_of(tutti_group *group, const char *name, struct event event)
{
	runtime_lock(group->runtime);

	tutti_future *future = watch_event(group->world, name, &event);
	runtime_leave(group->runtime);
	event_release(&event);
	return future;
}

tutti_future *tutti_stream_future(tutti_group *group, void *handle)
{
	struct event event;

	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	event_record_user(&event, handle, NULL, error_last());
	return future_of(group, "stream", event);
}

/* The user may record the event again or destroy it. So a temporary stream waits for it, and the
 * future watches an event of Tutti's own on that stream. */
tutti_future *tutti_event_future(tutti_group *group, void *handle)
{
	struct error *error = error_last();
	struct stream temporary = {0};
	struct event event = {0};

	if (!group)
		return future_constant(FAILURE_NULL_GROUP);

	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);
	if (device && !handle)
		error_set(error, TUTTI_INVALID, "tutti_event_future: event is NULL");
	else if (device && stream_create(&temporary, device, error) &&
		 stream_wait(temporary, handle, error))
		event_record(&event, temporary, error);
	stream_destroy(&temporary);
	return future_of(group, "event", event);
}

static bool follow(void *handle, struct event event)
{
	struct stream stream;

	return stream_resolve(&stream, handle, event.device, error_last()) &&
	       stream_wait(stream, event.handle, error_last());
}

/* Makes the stream wait for the future's device work, if all of that is enqueued. Otherwise returns
 * TUTTI_PENDING, and sets *next to a new reference to the future that the host must await first. */
static tutti_status try_to_follow(tutti_future *future, void *handle, tutti_future **next)
{
	const struct op *op = op_of(future);
	struct device_op *work = op ? op->device : NULL;

	if (future->class == &event_future_class && future_pending(future))
		return status_of(follow(handle, ((struct event_future *)future)->fence.event));
	if (!work || work->outcome.status != TUTTI_OK) {
		*next = future_hold(future);
		return TUTTI_PENDING;
	}
	if (!work->enqueued) {
		if (!work->when_enqueued)
			work->when_enqueued = compose_promise(future->runtime);
		if (future_pending(work->when_enqueued)) /* not the constant for a lack of memory */
			work->when_enqueued->name = "an operation's last device work";
		*next = future_hold(work->when_enqueued);
		return TUTTI_PENDING;
	}
	LIST_EACH(at, &work->fences)
		if (!follow(handle, OWNER(at, struct op_fence, in_op)->fence.event))
			return error_last()->status;
	return TUTTI_OK;
}

tutti_status tutti_stream_wait(tutti_future *future, void *handle)
{
	if (!devices_count(error_last()))
		return TUTTI_UNSUPPORTED;
	while (tutti_test(future) == TUTTI_PENDING) {
		tutti_future *next = NULL;

		runtime_lock(future->runtime);

		tutti_status status = try_to_follow(future, handle, &next);
		runtime_unlock(future->runtime);
		if (status != TUTTI_PENDING || (status = tutti_await(next)) != TUTTI_OK)
			return status;
	}
	return tutti_test(future);
}

tutti_backend tutti_future_backend(const tutti_future *future)
{
	if (!future || !future->runtime)
		return TUTTI_BACKEND_HOST;
	runtime_lock(future->runtime);

	const struct op *op = op_of(future);
	tutti_backend backend = op && op->backend ? op->backend : TUTTI_BACKEND_HOST;
	if (op && op->device && op->device->negotiating)
		backend = TUTTI_BACKEND_AUTO;
	runtime_unlock(future->runtime);
	return backend;
}
