/* Runs a device operation on the first backend that accepts it, tracks its fences, and completes
 * its future once the device has finished with the buffers. */
#include "gpu/device_op.h"

#include "runtime/config/parse.h"
#include "runtime/future/compose.h"

#include <errno.h>
#include <stdlib.h>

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

int device_op_locate(const struct device_op *work, const void *memory)
{
	size_t low = 0, high = work->place_count;

	if (!work->places)
		return work->only ? work->only->number : TUTTI_NO_DEVICE;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(work->places[middle].key <= (uintptr_t)memory ? &low : &high) = middle;
	}
	return (int)work->places[low].value;
}

bool device_op_wait_ready(const struct device_op *work, struct stream stream, struct error *error)
{
	for (size_t i = 0; i < work->ready_count; i++)
		if (!stream_wait(stream, work->ready[i]->handle, error))
			return false;
	return true;
}

struct event *op_fence_event(const struct op_fence *fence)
{
	if (fence->watches_kernel)
		return fence->work->kernel;
	return fence->fence.state == FENCE_ENQUEUED ? fence->fence.event : NULL;
}

bool device_op_is_enqueued(const struct device_op *work)
{
	if (work->ended && work->outcome.status != TUTTI_OK)
		return true;
	if (!work->complete || work->helpers)
		return false;
	LIST_EACH(at, &work->fences) {
		const struct op_fence *fence = OWNER(at, struct op_fence, in_op);

		if (!op_fence_event(fence) && fence->fence.state != FENCE_PASSED)
			return false;
	}
	return true;
}

static void keep_promise(struct device_op *work)
{
	tutti_future *promise = work->when_enqueued;

	work->when_enqueued = NULL;
	if (promise && future_pending(promise))
		future_finish(promise, TUTTI_OK, NULL);
	if (promise)
		future_drop(promise);
}

static void announce_if_enqueued(struct device_op *work)
{
	if (work->when_enqueued && device_op_is_enqueued(work))
		keep_promise(work);
}

void device_op_set_complete(struct device_op *work)
{
	work->complete = true;
	announce_if_enqueued(work);
}

void device_op_stop_awaiting(struct device_op *work)
{
	if (work->awaited)
		keep_promise(work);
	work->awaited = false;
}

tutti_future *device_op_when_enqueued(struct device_op *work)
{
	if (!work->when_enqueued)
		work->when_enqueued = compose_promise(work->op->future.runtime);
	if (future_pending(work->when_enqueued)) /* not the constant for a lack of memory */
		work->when_enqueued->name = "an operation's last device work";
	return future_hold(work->when_enqueued);
}

static void release_if_free(struct device_op *work)
{
	struct op *op = work->op;
	struct error outcome;

	if (!work->ended || work->helpers || !list_empty(&work->fences))
		return;
	if (work->unfenced && !*work->drained) {
		device_op_wake_after(work, DRAIN_POLL_PERIOD);
		return;
	}
	EACH_BACKEND(backend, work->world->backends)
		if ((*backend)->salvage)
			(*backend)->salvage(work);
	if (!list_empty(&work->fences))
		return;
	timer_stop(op_loop(op), &work->poll);
	EACH_BACKEND(backend, work->world->backends)
		(*backend)->release(work);
	for (size_t i = 0; i < work->ready_count; i++)
		event_release(&work->ready[i]);
	event_release(&work->kernel);
	keep_promise(work);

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

/* Does nothing while the fence's work is on a stream. */
static void remove_fence(struct op_fence *fence)
{
	struct device_op *work = fence->work;

	if (!fence_stop(&work->world->fences, &fence->fence))
		return;
	list_remove(&fence->in_op);
	pool_return(&work->op->future.runtime->pool, fence, fence->bytes);
}

static void on_fence(struct task *task)
{
	struct op_fence *fence = OWNER(task, struct op_fence, fence.task);
	struct device_op *work = fence->work;

	if (fence->fence.state == FENCE_FAILED) {
		device_op_fail(work, &fence->fence.failure);
		work->unfenced |= fence->watches_kernel;
		work->lost_copy = true;
	} else if (fence->fence.state == FENCE_PASSED && !work->ended) {
		waiter_count_down(op_loop(work->op), fence->waiter);
	}
	if (fence_has_ended(&fence->fence))
		remove_fence(fence);
	if (work->outcome.status == TUTTI_OK)
		announce_if_enqueued(work);
	release_if_free(work);
}

void *device_op_new_fence(struct device_op *work, size_t bytes)
{
	struct op_fence *fence = pool_take(&work->op->future.runtime->pool, bytes);
	struct error error;

	if (!fence) {
		error_system(&error, ENOMEM, "cannot watch a stream");
		device_op_fail(work, &error);
		work->lost_copy = true;
		return NULL;
	}
	memset(fence, 0, bytes);
	fence->work = work;
	fence->bytes = bytes;
	return fence;
}

void device_op_start_fence(struct op_fence *fence, struct waiter *waiter)
{
	fence->waiter = waiter;
	waiter->pending++;
	list_append(&fence->work->fences, &fence->in_op);
	fence_start(&fence->work->world->fences, &fence->fence, on_fence);
}

void device_op_await_ready(struct device_op *work, size_t count, struct waiter *waiter)
{
	struct op_fence *fence = device_op_new_fence(work, sizeof(*fence));

	if (!fence)
		return;
	fence->fence.gates = work->ready;
	fence->fence.gate_count = count;
	device_op_start_fence(fence, waiter);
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

		if (!fence->watches_kernel &&
		    (!fence->fence.enqueue ||
		     (work->outcome.status != TUTTI_OK && !fence->essential)))
			remove_fence(fence);
	}
	device_op_set_complete(work);
	release_if_free(work);
}

void device_op_drop_helper(struct device_op *work)
{
	work->helpers--;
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

bool device_group_of(tutti_group *group)
{
	if (group->device)
		return true;
	if (!(group->device = memory_zalloc(1, sizeof(*group->device)))) {
		error_system(error_last(), ENOMEM, "cannot watch a device");
		return false;
	}
	list_init(&group->device->staged);
	return true;
}

bool keeps_launch_order(void)
{
	return parse_number(getenv("NCCL_LAUNCH_ORDER_IMPLICIT"), 0, INT32_MAX) > 0;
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
