/* Events and streams as futures, and streams that wait for futures. */
#include "gpu/device_op.h"
#include "gpu/nccl/launch.h"

struct milestone {
	tutti_future future;
	struct fences *fences;
	struct fence fence;
};

static void abort_milestone(tutti_future *future)
{
	struct milestone *milestone = (struct milestone *)future;

	fence_stop(milestone->fences, &milestone->fence);
	future_fail(future, TUTTI_ABORTED, "the wait for the %s was aborted", future->name);
}

static const struct future_class milestone_class = {.abort = abort_milestone};

static void on_passed(struct task *task)
{
	struct milestone *milestone = OWNER(task, struct milestone, fence.task);
	const struct error *failure = &milestone->fences->failure;

	fence_stop(milestone->fences, &milestone->fence);
	if (milestone->fence.failed)
		future_fail(&milestone->future, failure->status, "the wait for the %s failed: %s",
			    milestone->future.name, failure->text);
	else
		future_finish(&milestone->future, TUTTI_OK, NULL);
}

static tutti_future *watch_mark(struct world *world, const char *name, struct mark *mark)
{
	struct error *error = error_last();

	if (world->state != WORLD_OPEN)
		return world_refusal(world);
	if (!mark->event || !device_world_of(world, error))
		return future_failed(world->runtime, name, error->status, "%s", error->text);

	struct milestone *milestone = (struct milestone *)future_new(
		world->runtime, &milestone_class, sizeof(*milestone), name);
	if (!milestone)
		return future_constant(FAILURE_NO_MEMORY);
	milestone->fences = &world->device->fences;
	fence_start(milestone->fences, &milestone->fence, *mark, on_passed);
	mark->event = NULL;
	return &milestone->future;
}

/* A mark without an event stands for the thread's last error. */
static tutti_future *future_of(tutti_group *group, const char *name, struct mark mark)
{
	runtime_lock(group->runtime);

	tutti_future *future = watch_mark(group->world, name, &mark);
	runtime_leave(group->runtime);
	mark_discard(&mark);
	return future;
}

tutti_future *tutti_stream_future(tutti_group *group, void *handle)
{
	struct stream stream;
	struct mark mark = {0};

	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	if (stream_resolve(&stream, handle, NULL, error_last()))
		mark_users_stream(&mark, stream, error_last());
	return future_of(group, "stream", mark);
}

/* The event stays the user's, so a stream of ours waits for it and is marked. */
tutti_future *tutti_event_future(tutti_group *group, void *event)
{
	struct error *error = error_last();
	struct stream aside = {0};
	struct mark mark = {0};

	if (!group)
		return future_constant(FAILURE_NULL_GROUP);

	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);
	if (device && !event)
		error_set(error, TUTTI_INVALID, "tutti_event_future: event is NULL");
	else if (device && stream_create(&aside, device, error) && stream_wait(aside, event, error))
		mark_record(&mark, aside, error);
	stream_destroy(&aside);
	return future_of(group, "event", mark);
}

static bool follow(void *handle, struct mark mark)
{
	struct stream stream;

	return stream_resolve(&stream, handle, mark.device, error_last()) &&
	       stream_wait(stream, mark.event, error_last());
}

/* Makes the stream wait if the future has come far enough. Otherwise it returns TUTTI_PENDING, and
 * in *next a reference to what the host has to wait for first. */
static tutti_status try_to_follow(tutti_future *future, void *handle, tutti_future **next)
{
	const struct op *op = op_of(future);
	struct device_op *work = op ? op->device : NULL;

	if (future->class == &milestone_class && future_pending(future))
		return status_of(follow(handle, ((struct milestone *)future)->fence.mark));
	if (!work || work->outcome.status != TUTTI_OK) {
		*next = future_hold(future);
		return TUTTI_PENDING;
	}
	if (!work->enqueued) {
		*next = device_op_when_enqueued(work);
		return TUTTI_PENDING;
	}
	LIST_EACH(at, &work->fences)
		if (!follow(handle, OWNER(at, struct op_fence, in_op)->fence.mark))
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
	const struct op *op = op_of(future);

	if (!op)
		return TUTTI_BACKEND_HOST;
	runtime_lock(future->runtime);

	tutti_backend backend = op->backend ? op->backend : TUTTI_BACKEND_HOST;
	if (op->device && launch_is_open(op->device->launch))
		backend = TUTTI_BACKEND_AUTO;
	runtime_unlock(future->runtime);
	return backend;
}
