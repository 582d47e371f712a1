/* A launch takes these steps:
 *
 * 1. In its group's call order, it negotiates. That compares the ranks' calls, and finds out
 *    whether all ranks want NCCL and whether their communicators have the same history. If the
 *    histories differ, a new communicator is built, unless no rank has a buffer.
 * 2. It commits to the communicator. From now on, its failure aborts the communicator and every
 *    other launch on it.
 * 3. In its world's call order, it has the communicator's thread enqueue its NCCL calls.
 * 4. After the kernel, the ranks run a barrier on the host. An abort on one rank can let the
 *    kernels of the others end with wrong data and no error.
 *
 * If the group's launches are unchecked and a communicator exists, step 1 comes after step 3. A
 * launch into a CUDA graph takes all steps inside the user's call, and has no kernel to wait for.
 */
#include "gpu/nccl/launch.h"

#include "gpu/cuda/pinned.h"
#include "gpu/nccl/launch_state.h"
#include "runtime/future/callbacks.h"

#include <errno.h>

#define NCCL_POLL_SPIN (200 * MICROSECOND)    /* enough unless NCCL must connect */
#define NCCL_WATCH_PERIOD (100 * MILLISECOND) /* longer than LOSS_GRACE */

static void fail(struct nccl_launch *launch, tutti_status status, const char *reason)
{
	struct error error;

	error_set(&error, status, "%s", reason);
	device_op_fail(launch->work, &error);
}

static bool is_captured(const struct nccl_launch *launch)
{
	return launch->work->captured.handle;
}

/* Each of these lets the next launch in the queue proceed. */

static void leave_group_queue(struct nccl_launch *launch)
{
	struct list *queue = &launch->group->uncommitted;

	list_remove(&launch->in_group);
	launch->work->negotiating = false;
	if (!list_empty(queue))
		device_op_wake(OWNER(queue->next, struct nccl_launch, in_group)->work);
}

static void leave_world_queue(struct nccl_launch *launch)
{
	struct list *queue = launch->order;

	list_remove(&launch->in_world);
	if (!list_empty(queue))
		device_op_wake(OWNER(queue->next, struct nccl_launch, in_world)->work);
}

static void fail_all(struct communicator *communicator, const struct error *reason)
{
	LIST_EACH(at, &communicator->launches)
		device_op_fail(OWNER(at, struct nccl_launch, in_communicator)->work, reason);
}

/* Fails all launches on the communicator and aborts it. The failures are sent to the other ranks
 * first, before the abort can corrupt the results of their kernels. */
static void abort_communicator(struct nccl_launch *launch)
{
	struct communicator *communicator = launch->communicator;
	struct error reason = {.text = ""};

	if (communicator->aborted)
		return;
	error_append(&reason, "its communicator was aborted, since NCCL cannot cancel only ");
	describe_future(&op_in(launch)->future, &reason);
	reason.status = TUTTI_ABORTED;
	fail_all(communicator, &reason);
	peers_flush(&op_in(launch)->group->world->net.flush);
	communicator_abort(communicator);
	if (launch->group->communicator == communicator)
		communicator_drop(&launch->group->communicator);
}

/* An NCCL failure is reported one period late. If a dead rank caused it, the failure detector then
 * has time to name that rank. */
static void on_watchdog(struct timer *timer)
{
	struct communicator *communicator = OWNER(timer, struct communicator, watchdog);

	if (communicator->aborted)
		return;
	if (communicator->failure_seen)
		fail_all(communicator, &communicator->failure);
	communicator->failure_seen = communicator_state(communicator) > TUTTI_PENDING;
	timer_start(communicator->loop, timer, loop_now(communicator->loop) + NCCL_WATCH_PERIOD,
		    on_watchdog);
}

/* Returns false if the launch's buffers are not on the group's device. If that device was only a
 * guess, the buffers' device replaces it. */
static bool settle_device(struct nccl_launch *launch)
{
	struct nccl_group *group = launch->group;

	if (!launch->work->devices) {
		if (group->device)
			launch->device = group->device;
		return true;
	}
	if (group->communicator && group->communicator->device != launch->device) {
		if (group->device)
			return false;
		communicator_drop(&group->communicator);
	}
	group->device = launch->device;
	return true;
}

/* Returns false if the launch has fallen back instead. */
static bool propose(struct nccl_launch *launch)
{
	if (launch->group->unusable.status != TUTTI_OK || !settle_device(launch)) {
		negotiation_fall_back(&op_in(launch)->call);
		return false;
	}

	struct communicator *communicator = launch->group->communicator;
	uint64_t history = communicator ? communicator->history : 0;
	if ((launch->communicator = communicator))
		communicator->users++;
	launch->proposal = (struct proposal){.nccl = true,
					     .history = history,
					     .not_history = ~history,
					     .by_block = launch->translation.by_block,
					     .by_part = !launch->translation.by_block,
					     .has_buffers = launch->work->devices != 0,
					     .guesses = !launch->group->device,
					     .connecting = communicator && !communicator->connected,
					     .captured = is_captured(launch),
					     .not_captured = !is_captured(launch)};
	return true;
}

static co_result negotiate(struct nccl_launch *launch)
{
	return negotiation_open(&launch->negotiation, launch->translation.counts,
				&launch->proposal);
}

static bool shares_history(const struct proposal *proposal)
{
	return proposal->history && !(proposal->history & proposal->not_history);
}

static bool commit(struct nccl_launch *launch)
{
	struct communicator *communicator = launch->communicator;

	if (communicator->aborted) {
		fail(launch, TUTTI_ABORTED,
		     "its communicator was aborted for an earlier operation");
		return false;
	}
	if (list_empty(&communicator->launches))
		timer_start(communicator->loop, &communicator->watchdog,
			    loop_soon(communicator->loop) + NCCL_WATCH_PERIOD, on_watchdog);
	list_append(&communicator->launches, &launch->in_communicator);
	communicator->history = hash_mix(communicator->history, op_in(launch)->call.sequence) | 1;
	communicator->in_graphs |= is_captured(launch);
	launch->committed = true;
	op_in(launch)->backend = TUTTI_BACKEND_NCCL;
	leave_group_queue(launch);
	return true;
}

/* Returns `condition`, which has no notification. If it is false, the launch is resumed soon to
 * test it again. */
static bool poll_until(struct nccl_launch *launch, bool condition)
{
	if (condition)
		return true;

	int64_t waited = loop_now(launch->communicator->loop) - launch->turn_came_at;

	if (waited < NCCL_POLL_SPIN)
		op_yield(op_in(launch));
	else
		device_op_wake_after(launch->work, MIN(waited / 4, NCCL_POLL_LONGEST));
	return false;
}

/* Whether the communicator's thread has enqueued the kernel, for which NCCL may have to connect
 * first. The watchdog handles failures. */
static bool is_on_stream(struct nccl_launch *launch)
{
	tutti_status state = communicator_state(launch->communicator);

	return poll_until(launch, state != TUTTI_PENDING) && state == TUTTI_OK;
}

/* NCCL must not be queried while the communicator's thread is making the calls of a later launch.
 * If those go on for long, they have met no error and are connecting to a peer, which may itself
 * wait for this launch to end. */
static bool kernel_succeeded(struct nccl_launch *launch)
{
	if (launch->kernel.pending)
		return false;

	bool is_connecting =
		launch->kernel_ended_at &&
		loop_now(launch->communicator->loop) - launch->kernel_ended_at > NCCL_WATCH_PERIOD;
	return poll_until(launch, !communicator_is_busy(launch->communicator) || is_connecting) &&
	       communicator_state(launch->communicator) <= TUTTI_PENDING;
}

/* Runs on the communicator's thread. */
static void make_calls(void *arg)
{
	const struct nccl_launch *launch = arg;
	struct communicator *communicator = launch->communicator;
	struct device_op *work = launch->work;

	communicator->target = is_captured(launch) ? work->captured : communicator->stream;
	if (!device_op_wait_ready(work, communicator->target, &communicator->failure))
		return;
	if (translation_enqueue(&launch->translation, work->op, communicator) &&
	    !is_captured(launch))
		work->kernel = event_record(communicator->stream, &communicator->failure);
}

/* Returns false if that fails the operation. */
static bool watch_kernel(struct nccl_launch *launch)
{
	struct op_fence *fence = device_op_new_fence(launch->work, sizeof(*fence));

	if (!fence)
		return false;
	fence->fence.gates = &launch->work->kernel;
	fence->fence.gate_count = 1;
	fence->watches_kernel = true;
	device_op_start_fence(fence, &launch->kernel);
	return true;
}

static co_result enqueue(struct substep *co, struct nccl_launch *launch)
{
	CO_BEGIN(co);
	CO_AWAIT(co, launch->order->next == &launch->in_world);
	pinned_hold(true);
	launch->turn_came_at = loop_now(launch->communicator->loop);
	CO_AWAIT(co, poll_until(launch, !pinned_is_freeing()) &&
			     communicator_state(launch->communicator) == TUTTI_OK);
	launch->work->drained = is_captured(launch) ? &launch->communicator->stopped
						    : &launch->communicator->drained;
	launch->work->unfenced = true;
	communicator_run(launch->communicator, make_calls, launch);
	CO_AWAIT(co, is_on_stream(launch));
	if (!is_captured(launch) && !watch_kernel(launch))
		return CO_WAITING;
	launch->work->unfenced = false;
	leave_world_queue(launch);
	if (!is_captured(launch))
		device_op_set_complete(launch->work);
	CO_END(co);
}

static bool check_unchecked_launch(struct nccl_launch *launch)
{
	if (!shares_history(&launch->proposal))
		fail(launch, TUTTI_ABORTED,
		     "it was launched unchecked, on a communicator that another rank has given up");
	else if (launch->proposal.by_block && launch->proposal.by_part)
		fail(launch, TUTTI_UNSUPPORTED,
		     "it was launched unchecked, and only some ranks passed a list");
	return !call_failed(&op_in(launch)->call);
}

static void leave_queues(struct nccl_launch *launch)
{
	leave_group_queue(launch);
	leave_world_queue(launch);
	if (!launch->committed)
		communicator_drop(&launch->communicator);
}

static const char *why_demanded(const struct device_op *work)
{
	return work->captured.handle
		       ? "its stream is being captured into a CUDA graph, which needs NCCL"
		       : "its group is set to NCCL";
}

static bool check_captures(struct nccl_launch *launch)
{
	if (launch->proposal.captured && launch->proposal.not_captured)
		fail(launch, TUTTI_UNSUPPORTED,
		     "only some ranks are capturing it into a CUDA graph");
	return !call_failed(&op_in(launch)->call);
}

static co_result fall_back(struct nccl_launch *launch)
{
	const struct error *unusable =
		launch->unusable.status != TUTTI_OK ? &launch->unusable : &launch->group->unusable;
	struct error error;

	negotiation_abandon(launch->work);
	if (launch->proposal.lacks_nccl && launch->group->unusable.status == TUTTI_OK)
		error_set(&launch->group->unusable, TUTTI_UNSUPPORTED,
			  "another rank cannot use it");
	if (launch->connecting && launch->group->communicator == launch->communicator)
		communicator_drop(&launch->group->communicator);
	if (!launch->committed && !launch->demanded) {
		leave_queues(launch);
		device_op_stop_awaiting(launch->work);
		return CO_DONE;
	}
	error_set(
		&error, TUTTI_UNSUPPORTED, "%s, and %s",
		launch->committed ? "it was launched on NCCL" : why_demanded(launch->work),
		unusable->status != TUTTI_OK
			? unusable->text
			: "a rank has host memory or another device, cannot use NCCL, or has gone");
	device_op_fail(launch->work, &error);
	return CO_WAITING;
}

static co_result launch_run(struct device_op *work)
{
	struct nccl_launch *launch = work->launch;

	if (!launch)
		return CO_DONE;
	if (!op_in(launch)->call.signature.negotiation)
		return fall_back(launch);
	CO_BEGIN(launch);
	CO_AWAIT(launch, launch->group->uncommitted.next == &launch->in_group);
	if (!propose(launch))
		return CO_WAITING;
	if (launch->unchecked && launch->communicator && launch->communicator->connected &&
	    !launch->group->provisional) {
		if (!commit(launch))
			return CO_WAITING;
		CO_CALL(launch, enqueue(&launch->substep, launch));
		CO_CALL(launch, negotiate(launch));
		if (!check_unchecked_launch(launch) || !check_captures(launch))
			return CO_WAITING;
	} else {
		CO_CALL(launch, negotiate(launch));
		if (!check_captures(launch))
			return CO_WAITING;
		launch->translation.by_block = launch->proposal.by_block;
		launch->group->provisional = launch->proposal.guesses;
		if (!shares_history(&launch->proposal) && !launch->proposal.has_buffers) {
			op_in(launch)->backend = TUTTI_BACKEND_NCCL;
			CO_RETURN(launch);
		}
		if (!shares_history(&launch->proposal))
			CO_CALL(launch, launch_build(&launch->substep, launch));
		if (!shares_history(&launch->proposal) || launch->proposal.connecting)
			CO_CALL(launch, launch_connect(&launch->substep, launch));
		if (!commit(launch))
			return CO_WAITING;
		CO_CALL(launch, enqueue(&launch->substep, launch));
	}
	CO_AWAIT(launch, kernel_succeeded(launch));
	CO_CALL(launch, negotiation_or(&launch->negotiation, NULL, 0));
	CO_END(launch);
}

/* Another rank has declined NCCL. A launch that has not started yet leaves the queues now, so that
 * it does not block later launches. */
static void on_fallback(struct task *task)
{
	struct nccl_launch *launch = OWNER(task, struct nccl_launch, fallback);

	if (!launch->line)
		leave_queues(launch);
	device_op_wake(launch->work);
}

static void on_kernel(struct task *task)
{
	struct nccl_launch *launch = OWNER(task, struct nccl_launch, kernel.task);

	launch->kernel_ended_at = loop_now(NULL);
	device_op_wake(launch->work);
}

bool nccl_is_demanded(const struct op *op, bool has_host_memory)
{
	tutti_kind kind = op->future.kind;

	return kind == TUTTI_KIND_BATCH ||
	       (op->group->backend == TUTTI_BACKEND_NCCL && !has_host_memory && shapes[kind].dense);
}

static struct nccl_launch *launch_new(struct device_op *work, struct error *error)
{
	tutti_group *group = work->op->group;
	struct nccl_group **state = &group->device->nccl;
	struct nccl_launch *launch = op_alloc(work->op, 1, sizeof(*launch));

	if (!*state && (*state = memory_zalloc(1, sizeof(**state)))) {
		list_init(&(*state)->uncommitted);
		list_init(&(*state)->launches);
	}
	if (!launch || !*state) {
		error_system(error, ENOMEM, "cannot plan the launch");
		return NULL;
	}
	*launch = (struct nccl_launch){
		.work = work,
		.group = *state,
		/* The ranks start a pair's calls at no fixed place among their others. */
		.order = group->device->pair_device ? &(*state)->launches : &work->world->launches,
		.device = work->only ? work->only : work->current,
		.unchecked = group->launches_unchecked && !work->captured.handle,
		.negotiation = {.work = work}};
	list_init(&launch->in_communicator);
	task_init(&launch->kernel.task, on_kernel);
	task_init(&launch->fallback, on_fallback);
	return translate(&launch->translation, work->op, error) ? launch : NULL;
}

static const char *obstacle_to_awaiting(const struct device_op *work)
{
	if (work->captured.handle == PER_THREAD_STREAM)
		return "it is launched by another thread, which cannot name the per-thread stream";
	if (callbacks_inside())
		return "the call must wait for the launch, and a callback cannot wait";
	return work->op->gates
		       ? "the call must wait for the launch, and so cannot have options.after"
		       : NULL;
}

/* Gives a collective a launch if NCCL may be able to run it. It is an error if the group is set to
 * NCCL and NCCL cannot. */
static bool launch_prepare(struct device_op *work, bool local, void *stream, struct error *error)
{
	struct op *op = work->op;
	const struct nccl_group *group = op->group->device->nccl;
	tutti_backend setting = op->group->backend;
	bool awaited = work->captured.handle || keeps_launch_order();
	bool demanded = op->future.kind == TUTTI_KIND_BATCH || work->captured.handle ||
			(setting == TUTTI_BACKEND_NCCL && work->devices);

	(void)stream;
	if (local ||
	    (work->devices ? (setting == TUTTI_BACKEND_STAGING || setting == TUTTI_BACKEND_IPC) &&
				     op->future.kind != TUTTI_KIND_BATCH
			   : !nccl_is_demanded(op, work->has_host_memory)))
		return true;

	const char *obstacle = group && group->unusable.status != TUTTI_OK
				       ? group->unusable.text
				       : translate_obstacle(work);
	if (!obstacle && awaited)
		obstacle = obstacle_to_awaiting(work);
	if (obstacle && demanded)
		error_set(error, TUTTI_UNSUPPORTED, "%s, which cannot serve it: %s",
			  why_demanded(work), obstacle);
	if (obstacle)
		return !demanded;
	if (!(work->launch = launch_new(work, error)))
		return false;
	work->negotiating = true;
	work->awaited = awaited;
	work->launch->demanded = demanded;
	op->call.fallback = &work->launch->fallback;
	list_append(&work->launch->group->uncommitted, &work->launch->in_group);
	list_append(work->launch->order, &work->launch->in_world);
	return true;
}

static void launch_stop(struct device_op *work)
{
	struct nccl_launch *launch = work->launch;

	if (!launch)
		return;
	task_cancel(&launch->fallback);
	task_cancel(&launch->kernel.task);
	list_remove(&launch->in_communicator);

	struct communicator *communicator = launch->communicator;
	if (launch->committed && list_empty(&communicator->launches))
		timer_stop(communicator->loop, &communicator->watchdog);
	if (launch->committed && launch->work->outcome.status != TUTTI_OK)
		abort_communicator(launch);
	leave_queues(launch);
}

static void launch_release(struct device_op *work)
{
	if (!work->launch)
		return;
	communicator_drop(&work->launch->communicator);
	communicator_drop(&work->launch->parent);
	if (work->launch->turn_came_at)
		pinned_hold(false);
}

/* A program releases its group after a recovery, before the next one has made a call. So the world
 * keeps the communicator of the last such group, for the next to shrink. */
static void close_group(tutti_group *group)
{
	struct nccl_group *state = group->device->nccl;
	struct communicator **orphan = &group->world->device->orphan;

	if (!state)
		return;
	if (state->communicator && group->context->lost && !group->device->pair_device &&
	    nccl.ncclCommShrink) {
		communicator_drop(orphan);
		*orphan = state->communicator;
	} else {
		communicator_drop(&state->communicator);
	}
	memory_free(state);
}

static void close_world(struct device_world *world)
{
	communicator_drop(&world->orphan);
	communicators_join(world);
}

const struct device_backend nccl_backend = {.id = TUTTI_BACKEND_NCCL,
					    .prepare = launch_prepare,
					    .run = launch_run,
					    .stop = launch_stop,
					    .release = launch_release,
					    .close_group = close_group,
					    .close_world = close_world};
