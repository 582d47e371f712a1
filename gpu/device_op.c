/* Runs a device operation on the first backend that accepts it, tracks its fences, and completes
 * its future once the device has finished with the buffers. */
#include "gpu/device_op.h"

#include <errno.h>

#define DRAIN_POLL_PERIOD MILLISECOND

static void propagate_failure(struct device_op *work)
{
	tutti_status status = work->outcome.status;

	call_fail_here(&work->op->call, status == TUTTI_ABORTED ? CAUSE_ABORTED : CAUSE_SYSTEM,
		       status == TUTTI_NO_MEMORY     ? ENOMEM
		       : status == TUTTI_UNSUPPORTED ? ENOTSUP
		       : status == TUTTI_INVALID     ? EINVAL
						     : EIO);
}

/* The operation may have no sequence number yet, so release_if_free builds the full message. */
void device_op_fail(struct device_op *work, const struct error *reason)
{
	const struct call *call = &work->op->call;

	if (work->outcome.status != TUTTI_OK || (call->context && call_failed(call)))
		return;
	work->outcome = *reason;
	work->failed_here = true;
	if (call->context && !work->ended)
		propagate_failure(work);
}

bool device_op_wait_ready(struct device_op *work, struct stream stream)
{
	struct error error;

	for (size_t i = 0; i < work->ready_count; i++)
		if (!stream_wait(stream, work->ready[i].handle, &error)) {
			device_op_fail(work, &error);
			return false;
		}
	return true;
}

static void release_if_free(struct device_op *work)
{
	struct op *op = work->op;
	struct error outcome;

	if (!work->ended || !list_empty(&work->fences))
		return;
	if (work->unfenced && !*work->drained) {
		device_op_wake_after(work, DRAIN_POLL_PERIOD);
		return;
	}
	timer_stop(op_loop(op), &work->poll);
	EACH_BACKEND(backend, work->world->backends)
		(*backend)->release(work);
	for (size_t i = 0; i < work->ready_count; i++)
		event_release(&work->ready[i]);
	if (work->when_enqueued)
		future_drop(work->when_enqueued);

	outcome.text[0] = '\0';
	if (work->failed_here) {
		describe_op(op, &outcome);
		error_append(&outcome, " failed: ");
	}
	outcome.status = work->outcome.status;
	if (outcome.status != TUTTI_OK)
		error_append(&outcome, "%s", work->outcome.text);
	op->device = NULL;
	op_release(op, outcome.status, outcome.status == TUTTI_OK ? NULL : outcome.text);
}

static void remove_fence(struct op_fence *fence)
{
	fence_stop(&fence->work->world->fences, &fence->fence);
	list_remove(&fence->in_op);
	pool_return(&fence->work->op->future.runtime->pool, fence, sizeof(*fence));
}

/* Used when no fence can tell that the work on `stream` has finished with the buffers. */
static void fail_and_drain(struct device_op *work, struct stream stream, const struct error *reason)
{
	device_op_fail(work, reason);
	if (stream.handle && work->drained)
		work->unfenced = true;
	else if (stream.handle) /* after a device error, this returns at once */
		stream_synchronize(stream, NULL);
}

static void on_fence(struct task *task)
{
	struct op_fence *fence = OWNER(task, struct op_fence, fence.task);
	struct device_op *work = fence->work;

	if (fence->fence.failed)
		fail_and_drain(work, fence->stream, &work->world->fences.failure);
	else if (!work->ended && --fence->waiter->pending == 0)
		task_schedule(op_loop(work->op), &fence->waiter->task);
	remove_fence(fence);
	release_if_free(work);
}

void device_op_await(struct device_op *work, struct event event, struct stream stream,
		     struct waiter *waiter)
{
	struct op_fence *fence = pool_take(&work->op->future.runtime->pool, sizeof(*fence));
	struct error error;

	waiter->pending++;
	if (!fence) {
		event_release(&event);
		error_system(&error, ENOMEM, "cannot watch a stream");
		fail_and_drain(work, stream, &error);
		return;
	}
	fence->work = work;
	fence->waiter = waiter;
	fence->stream = stream;
	list_append(&work->fences, &fence->in_op);
	fence_start(&work->world->fences, &fence->fence, event, on_fence);
}

void device_op_fence(struct device_op *work, struct stream stream, struct waiter *waiter)
{
	struct event event;
	struct error error;

	if (event_record(&event, stream, &error))
		device_op_await(work, event, stream, waiter);
	else
		fail_and_drain(work, stream, &error);
}

void device_op_set_enqueued(struct device_op *work)
{
	work->enqueued = true;
	if (work->when_enqueued && future_pending(work->when_enqueued))
		future_finish(work->when_enqueued, TUTTI_OK, NULL);
}

void device_op_end(struct op *op, tutti_status status, const char *message)
{
	struct device_op *work = op->device;

	work->ended = true;
	if (work->outcome.status == TUTTI_OK && status != TUTTI_OK)
		error_set(&work->outcome, status, "%s", message);
	task_cancel(&work->wake.task);
	EACH_BACKEND(backend, work->world->backends)
		(*backend)->stop(work);
	LIST_EACH(at, &work->fences) {
		struct op_fence *fence = OWNER(at, struct op_fence, in_op);

		if (!fence->stream.handle)
			remove_fence(fence);
	}
	device_op_set_enqueued(work);
	release_if_free(work);
}

void device_op_wake(struct device_op *work)
{
	if (work->resumable && !work->ended)
		op_yield(work->op);
}

static void on_wake(struct task *task)
{
	device_op_wake(OWNER(task, struct device_op, wake.task));
}

static void on_poll(struct timer *timer)
{
	struct device_op *work = OWNER(timer, struct device_op, poll);

	if (work->ended)
		release_if_free(work);
	else
		device_op_wake(work);
}

void device_op_wake_after(struct device_op *work, int64_t delay)
{
	timer_start(op_loop(work->op), &work->poll, loop_now(op_loop(work->op)) + delay, on_poll);
}

static co_result script(struct op *op)
{
	struct device_op *work = op->device;

	if (work->outcome.status != TUTTI_OK) {
		propagate_failure(work);
		return CO_WAITING;
	}
	CO_BEGIN(work);
	work->resumable = true;
	for (work->backend = work->world->backends; *work->backend; work->backend++) {
		CO_CALL(work, (*work->backend)->run(work));
		if (op->backend == (*work->backend)->id)
			break;
	}
	CO_END(work);
}

struct device_op *device_op_new(struct op *op, struct device_world *world)
{
	struct device_op *work = op_alloc(op, 1, sizeof(*work));

	if (!work)
		return NULL;
	*work = (struct device_op){.op = op, .world = world, .script = op->script};
	task_init(&work->wake.task, on_wake);
	list_init(&work->pipelines);
	list_init(&work->fences);
	op->script = script;
	return op->device = work;
}
