/* Turns CUDA events and streams into futures, and makes streams wait for futures. */
#include "gpu/backend.h"

#include <errno.h>

struct event_future {
	tutti_future future;
	struct fences *fences;
	struct fence fence;
	struct event *event; /* while the future is pending */
};

static void stop_watching(struct event_future *event_future)
{
	fence_stop(event_future->fences, &event_future->fence);
	event_release(&event_future->event);
}

static void abort_event_future(tutti_future *future)
{
	stop_watching((struct event_future *)future);
	future_fail(future, TUTTI_ABORTED, "the wait for the %s was aborted", future->name);
}

static const struct future_class event_future_class = {.abort = abort_event_future};

static void on_passed(struct task *task)
{
	struct event_future *event_future = OWNER(task, struct event_future, fence.task);
	const struct error *failure = &event_future->fence.failure;

	stop_watching(event_future);
	if (event_future->fence.state == FENCE_FAILED)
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
	if (!event || !device_world_of(world, error))
		return future_failed(world->runtime, name, error->status, "%s", error->text);

	struct event_future *event_future = (struct event_future *)future_new(
		world->runtime, &event_future_class, sizeof(*event_future), name);
	if (!event_future)
		return future_constant(FAILURE_NO_MEMORY);
	event_future->fences = &world->device->fences;
	event_future->event = event_hold(event);
	event_future->fence = (struct fence){.gates = &event_future->event, .gate_count = 1};
	fence_start(event_future->fences, &event_future->fence, on_passed);
	return &event_future->future;
}

/* If `event` is NULL, the future fails with the thread's last error. */
static tutti_future *future_of(tutti_group *group, const char *name, struct event *event)
{
	runtime_lock(group->runtime);

	tutti_future *future = watch_event(group->world, name, event);
	runtime_leave(group->runtime);
	event_release(&event);
	return future;
}

tutti_future *tutti_stream_future(tutti_group *group, void *handle)
{
	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	return future_of(group, "stream", event_record_user(handle, NULL, error_last()));
}

/* Waiting for a captured event would draw Tutti's stream into the capture. The driver has only this
 * way to tell, which may invalidate the capture too. */
static bool check_uncaptured(struct device *device, CUevent event, struct error *error)
{
	if (!device_enter(device, error))
		return false;

	CUresult result = cuda.cuEventQuery(event);
	device_leave();
	if (result == CUDA_ERROR_CAPTURED_EVENT)
		error_set(error, TUTTI_UNSUPPORTED, "the event was captured into a CUDA graph");
	return result != CUDA_ERROR_CAPTURED_EVENT;
}

/* The user may record the event again or destroy it. So a temporary stream waits for it, and the
 * future watches an event of Tutti's own on that stream. */
tutti_future *tutti_event_future(tutti_group *group, void *handle)
{
	struct error *error = error_last();
	struct stream temporary = {0};
	struct event *event = NULL;

	if (!group)
		return future_constant(FAILURE_NULL_GROUP);

	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);
	if (device && !handle)
		error_set(error, TUTTI_INVALID, "tutti_event_future: event is NULL");
	else if (device && check_uncaptured(device, handle, error) &&
		 stream_create(&temporary, device, error) && stream_wait(temporary, handle, error))
		event = event_record(temporary, error);
	stream_destroy(&temporary);
	return future_of(group, "event", event);
}

/* References to the events that a stream must wait for, or else to the future that the host must
 * await first. */
struct outstanding {
	struct event **events;
	size_t count;
	tutti_future *next;
};

static bool make_room(struct outstanding *left, size_t count)
{
	if (!(left->events = memory_zalloc(count, sizeof(struct event *))))
		error_system(error_last(), ENOMEM, "cannot wait for a future");
	return left->events;
}

static bool find_outstanding(tutti_future *future, struct outstanding *left)
{
	const struct op *op = op_of(future);
	struct device_op *work = op ? op->device : NULL;
	size_t fences = 0;

	if (future->class == &event_future_class && future_pending(future)) {
		if (!make_room(left, 1))
			return false;
		left->events[left->count++] = event_hold(((struct event_future *)future)->event);
		return true;
	}
	if (!work || work->outcome.status != TUTTI_OK)
		left->next = future_hold(future);
	else if (!device_op_is_enqueued(work))
		left->next = device_op_when_enqueued(work);
	if (left->next)
		return true;
	LIST_EACH(at, &work->fences)
		fences++;
	if (!make_room(left, fences))
		return false;
	LIST_EACH(at, &work->fences) {
		struct event *event = op_fence_event(OWNER(at, struct op_fence, in_op));

		if (event)
			left->events[left->count++] = event_hold(event);
	}
	return true;
}

/* A stream that is being captured cannot wait for an event from outside its graph. The host waits
 * instead, which orders every replay after the future too. */
static tutti_status follow(void *handle, const struct event *event)
{
	struct error *error = error_last();
	struct stream stream;
	bool captured;

	if (!stream_resolve(&stream, handle, event->device, error) ||
	    !stream_is_captured(stream, &captured, error))
		return error->status;
	return captured ? TUTTI_PENDING : status_of(stream_wait(stream, event->handle, error));
}

static tutti_status follow_all(void *handle, struct outstanding *left)
{
	tutti_status status = TUTTI_OK;

	for (size_t i = 0; i < left->count; i++) {
		if (status == TUTTI_OK)
			status = follow(handle, left->events[i]);
		event_release(&left->events[i]);
	}
	memory_free(left->events);
	return status;
}

tutti_status tutti_stream_wait(tutti_future *future, void *handle)
{
	if (!devices_count(error_last()))
		return TUTTI_UNSUPPORTED;
	while (tutti_test(future) == TUTTI_PENDING) {
		struct outstanding left = {0};

		runtime_lock(future->runtime);

		bool found = find_outstanding(future, &left);
		runtime_unlock(future->runtime);
		if (!found)
			return error_last()->status;

		tutti_status status =
			left.next ? tutti_await(left.next) : follow_all(handle, &left);
		if (status == TUTTI_PENDING)
			return tutti_wait(future, TUTTI_FOREVER);
		if (status != TUTTI_OK || !left.next)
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
