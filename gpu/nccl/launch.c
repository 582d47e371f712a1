/* A launch takes these steps:
 *
 * 1. In the order of its group, it holds a negotiation. That compares the calls, finds out whether
 * every rank wants NCCL, and whether their communicators have the same history. If those differ, a
 * new one is built, unless no rank has anything to launch.
 * 2. It commits itself to the communicator. From here on its failure aborts that, with all on it.
 * 3. In the order of its world, it has the communicator's thread enqueue its calls.
 * 4. After the kernel the ranks meet again, since an abort on one rank lets the kernels of the
 *    others end with wrong data and no error.
 *
 * An unchecked launch takes step 1 after step 3, once there is a communicator. */
#include "gpu/nccl/launch.h"

#include "coll/backend.h"
#include "coll/op/kinds.h"
#include "gpu/nccl/launch_state.h"
#include "gpu/nccl/negotiation.h"
#include "gpu/nccl/tuning.h"
#include "gpu/pinned.h"

#include <errno.h>

#define NCCL_POLL_SPIN (200 * MICROSECOND)    /* for a launch that need not connect */
#define NCCL_WATCH_PERIOD (100 * MILLISECOND) /* over LOSS_GRACE */

static struct loop *loop_of(const struct launch *launch)
{
	return &op_in(launch)->future.runtime->loop;
}

static void fail(struct launch *launch, tutti_status status, const char *reason)
{
	struct error error;

	error_set(&error, status, "%s", reason);
	device_op_fail(launch->work, &error);
}

/* The two queues. */

static void leave_group_queue(struct launch *launch)
{
	struct list *queue = &launch->group->voters;

	list_remove(&launch->in_group);
	if (!list_empty(queue))
		device_op_wake(OWNER(queue->next, struct launch, in_group)->work);
}

static void leave_world_queue(struct launch *launch)
{
	struct list *queue = &launch->work->world->launches;

	list_remove(&launch->in_world);
	if (!list_empty(queue))
		device_op_wake(OWNER(queue->next, struct launch, in_world)->work);
}

/* Failures. */

static void fail_all(struct communicator *communicator, const struct error *reason)
{
	LIST_EACH(at, &communicator->launches)
		device_op_fail(OWNER(at, struct launch, in_communicator)->work, reason);
}

/* The other ranks hear of each failure before the abort can disturb their kernels. */
static void spoil(struct launch *launch)
{
	struct communicator *communicator = launch->communicator;
	struct error reason = {.text = ""};

	if (communicator->goal == PHASE_GONE)
		return;
	error_append(&reason, "its communicator was aborted, since NCCL cannot cancel only ");
	describe_future(&op_in(launch)->future, &reason);
	reason.status = TUTTI_ABORTED;
	fail_all(communicator, &reason);
	peers_flush(&op_in(launch)->group->world->net.flush);
	communicator_aim(communicator, PHASE_GONE);
	if (launch->group->communicator == communicator)
		group_retire(launch->group);
}

/* A failure waits for one period, so that a lost rank is reported as that. */
static void on_watchdog(struct timer *timer)
{
	struct communicator *communicator = OWNER(timer, struct communicator, watchdog);

	if (communicator->goal == PHASE_GONE)
		return;
	if (communicator->doomed)
		fail_all(communicator, &communicator->failure);
	communicator->doomed = communicator_state(communicator) > TUTTI_PENDING;
	timer_start(communicator->loop, timer, loop_now(communicator->loop) + NCCL_WATCH_PERIOD,
		    on_watchdog);
}

/* The steps. */

/* False if its buffers are on another device than the group's. A guess gives way to them. */
static bool settle_device(struct launch *launch)
{
	struct device_group *group = launch->group;

	if (!launch->work->devices) {
		if (group->device)
			launch->device = group->device;
		return true;
	}
	if (group->communicator && group->communicator->device != launch->device) {
		if (group->device)
			return false;
		group_retire(group);
	}
	group->device = launch->device;
	return true;
}

/* False if it has conceded. */
static bool fill_in_negotiation(struct launch *launch)
{
	if (launch->group->unfit.status != TUTTI_OK || !settle_device(launch)) {
		negotiation_concede(&op_in(launch)->call);
		return false;
	}

	struct communicator *communicator = launch->group->communicator;
	uint64_t history = communicator ? communicator->history : 0;
	if ((launch->communicator = communicator))
		communicator->users++;
	launch->negotiation = (struct negotiation){.history = history,
						   .not_history = ~history,
						   .by_block = launch->plan.by_block,
						   .by_part = !launch->plan.by_block,
						   .has_buffers = launch->work->devices != 0,
						   .guesses = !launch->group->device};
	return true;
}

static co_result vote(struct inner *co, struct launch *launch)
{
	CO_BEGIN(co);
	if (launch->plan.sent)
		CO_CALL(co, exchange_pairs(&launch->exchange, launch->plan.sent,
					   launch->plan.received));
	CO_CALL(co,
		exchange_all(&launch->exchange, &launch->negotiation, sizeof(launch->negotiation)));
	CO_END(co);
}

static bool shares_history(const struct negotiation *negotiation)
{
	return negotiation->history && !(negotiation->history & negotiation->not_history);
}

static bool commit(struct launch *launch)
{
	struct communicator *communicator = launch->communicator;

	if (communicator->goal == PHASE_GONE) {
		fail(launch, TUTTI_ABORTED,
		     "its communicator was aborted for an earlier operation");
		return false;
	}
	if (list_empty(&communicator->launches))
		timer_start(communicator->loop, &communicator->watchdog,
			    loop_soon(communicator->loop) + NCCL_WATCH_PERIOD, on_watchdog);
	list_append(&communicator->launches, &launch->in_communicator);
	communicator->history = hash_mix(communicator->history, op_in(launch)->call.sequence) | 1;
	launch->committed = true;
	op_in(launch)->backend = TUTTI_BACKEND_NCCL;
	leave_group_queue(launch);
	return true;
}

static void on_poll(struct timer *timer)
{
	device_op_wake(OWNER(timer, struct launch, poll)->work);
}

/* For what rings no bell. */
static void look_again(struct launch *launch)
{
	int64_t now = loop_now(loop_of(launch)), waited = now - launch->turn_came_at;

	if (waited < NCCL_POLL_SPIN)
		op_yield(op_in(launch));
	else
		timer_start(loop_of(launch), &launch->poll,
			    now + MIN(waited / 4, NCCL_POLL_LONGEST), on_poll);
}

static bool no_free_is_under_way(struct launch *launch)
{
	bool freeing = pinned_is_freeing();

	if (freeing)
		look_again(launch);
	return !freeing;
}

/* NCCL enqueues on a thread of its own: at once as a rule, but it may have to connect first. A
 * failure is left to the watchdog. */
static bool is_on_stream(struct launch *launch)
{
	tutti_status state = communicator_state(launch->communicator);

	if (state == TUTTI_PENDING)
		look_again(launch);
	return state == TUTTI_OK;
}

/* NCCL cannot be asked while the thread makes the calls of a later launch. */
static bool has_ended_well(struct launch *launch)
{
	if (launch->kernel.pending)
		return false;
	if (!communicator_is_busy(launch->communicator))
		return communicator_state(launch->communicator) <= TUTTI_PENDING;
	look_again(launch);
	return false;
}

/* On the communicator's thread. */
static void make_calls(void *arg)
{
	const struct launch *launch = arg;

	plan_enqueue(&launch->plan, op_in(launch), launch->communicator);
}

static co_result enqueue(struct inner *co, struct launch *launch)
{
	CO_BEGIN(co);
	CO_AWAIT(co, launch->work->world->launches.next == &launch->in_world);
	pinned_hold(true);
	launch->holds_frees = true;
	launch->turn_came_at = loop_now(loop_of(launch));
	CO_AWAIT(co, no_free_is_under_way(launch) &&
			     communicator_state(launch->communicator) == TUTTI_OK);
	if (!device_op_order(launch->work, launch->communicator->stream))
		return CO_WAITING;
	launch->unfenced = true;
	communicator_run(launch->communicator, make_calls, launch);
	CO_AWAIT(co, is_on_stream(launch));
	launch->unfenced = false;
	device_op_fence(launch->work, launch->communicator->stream, &launch->kernel);
	if (call_failed(&op_in(launch)->call))
		return CO_WAITING;
	leave_world_queue(launch);
	device_op_set_enqueued(launch->work);
	CO_END(co);
}

static bool was_launched_rightly(struct launch *launch)
{
	if (!shares_history(&launch->negotiation))
		fail(launch, TUTTI_ABORTED,
		     "it was launched unchecked, on a communicator that another rank has given up");
	else if (launch->negotiation.by_block && launch->negotiation.by_part)
		fail(launch, TUTTI_UNSUPPORTED,
		     "it was launched unchecked, and only some ranks passed a list");
	return !call_failed(&op_in(launch)->call);
}

static void stand_down(struct launch *launch)
{
	leave_group_queue(launch);
	leave_world_queue(launch);
	if (!launch->committed)
		launch_let_go(launch);
}

static co_result concede(struct launch *launch)
{
	const struct error *unfit =
		launch->unfit.status != TUTTI_OK ? &launch->unfit : &launch->group->unfit;
	struct error error;

	negotiation_withdraw(&op_in(launch)->call);
	launch->work->wake.pending = 0;
	if (!launch->committed && !launch->demanded) {
		stand_down(launch);
		return CO_DONE;
	}
	error_set(
		&error, TUTTI_UNSUPPORTED, "%s, and %s",
		launch->committed ? "it was launched on NCCL" : "its group is set to NCCL",
		unfit->status != TUTTI_OK
			? unfit->text
			: "a rank has host memory or another device, cannot use NCCL, or has gone");
	device_op_fail(launch->work, &error);
	return CO_WAITING;
}

co_result launch_run(struct launch *launch)
{
	if (!op_in(launch)->call.signature.negotiation)
		return concede(launch);
	CO_BEGIN(launch);
	CO_AWAIT(launch, launch->group->voters.next == &launch->in_group);
	if (!fill_in_negotiation(launch))
		return CO_WAITING;
	if (launch->unchecked && launch->communicator && !launch->group->provisional) {
		if (!commit(launch))
			return CO_WAITING;
		CO_CALL(launch, enqueue(&launch->inner, launch));
		CO_CALL(launch, vote(&launch->inner, launch));
		if (!was_launched_rightly(launch))
			return CO_WAITING;
	} else {
		CO_CALL(launch, vote(&launch->inner, launch));
		launch->plan.by_block = launch->negotiation.by_block;
		launch->group->provisional = launch->negotiation.guesses;
		if (!shares_history(&launch->negotiation) && !launch->negotiation.has_buffers) {
			op_in(launch)->backend = TUTTI_BACKEND_NCCL;
			CO_RETURN(launch);
		}
		if (!shares_history(&launch->negotiation))
			CO_CALL(launch, launch_build(&launch->inner, launch));
		if (!commit(launch))
			return CO_WAITING;
		CO_CALL(launch, enqueue(&launch->inner, launch));
	}
	CO_AWAIT(launch, has_ended_well(launch));
	CO_CALL(launch, exchange_all(&launch->exchange, NULL, 0));
	CO_END(launch);
}

/* One that has not started yet must not hold up the others until it does. */
static void on_outvoted(struct task *task)
{
	struct launch *launch = OWNER(task, struct launch, outvoted);

	if (!launch->line)
		stand_down(launch);
	device_op_wake(launch->work);
}

static void on_kernel(struct task *task)
{
	device_op_wake(OWNER(task, struct launch, kernel.task)->work);
}

static void on_news(struct task *task)
{
	struct launch *launch = OWNER(task, struct launch, news.task);

	if (!launch->work->ended) {
		device_op_wake(launch->work);
	} else if (launch->communicator->phase == PHASE_GONE) {
		list_remove(&launch->news.link);
		device_op_drop_hold(launch->work);
	}
}

bool launch_is_demanded(const struct op *op, bool has_host_memory)
{
	tutti_kind kind = op->future.kind;

	return kind == TUTTI_KIND_BATCH ||
	       (op->group->backend == TUTTI_BACKEND_NCCL && !has_host_memory && shapes[kind].dense);
}

static struct launch *launch_new(struct device_op *work, struct error *error)
{
	tutti_group *group = work->op->group;
	struct launch *launch = op_alloc(work->op, 1, sizeof(*launch));

	if (!group->device && (group->device = memory_zalloc(1, sizeof(*group->device))))
		list_init(&group->device->voters);
	if (!launch || !group->device) {
		error_system(error, ENOMEM, "cannot plan the launch");
		return NULL;
	}
	*launch = (struct launch){.work = work,
				  .group = group->device,
				  .device = work->only ? work->only
						       : device_find(TUTTI_CURRENT_DEVICE, error),
				  .unchecked = group->launches_unchecked,
				  .exchange = {.work = work}};
	list_init(&launch->in_communicator);
	task_init(&launch->kernel.task, on_kernel);
	task_init(&launch->outvoted, on_outvoted);
	task_init(&launch->news.task, on_news);
	list_init(&launch->news.link);
	return launch->device && plan_make(&launch->plan, work->op, error) ? launch : NULL;
}

bool launch_consider(struct device_op *work, struct error *error)
{
	struct op *op = work->op;
	const struct device_group *group = op->group->device;
	tutti_backend setting = op->group->backend;
	bool demanded = op->future.kind == TUTTI_KIND_BATCH ||
			(setting == TUTTI_BACKEND_NCCL && work->devices);

	if (work->devices ? setting == TUTTI_BACKEND_STAGING && !demanded
			  : !launch_is_demanded(op, work->has_host_memory))
		return true;

	const char *obstacle =
		group && group->unfit.status != TUTTI_OK ? group->unfit.text : plan_obstacle(work);
	if (obstacle && demanded)
		error_set(error, TUTTI_UNSUPPORTED,
			  "its group is set to NCCL, which cannot serve it: %s", obstacle);
	if (obstacle)
		return !demanded;
	if (!(work->launch = launch_new(work, error)))
		return false;
	work->launch->demanded = demanded;
	op->call.outvoted = &work->launch->outvoted;
	list_append(&work->launch->group->voters, &work->launch->in_group);
	list_append(&work->world->launches, &work->launch->in_world);
	return true;
}

bool launch_is_open(const struct launch *launch)
{
	return launch && !list_empty(&launch->in_group);
}

/* Only the end of the abort shows that no kernel is left. */
static void hold_until_gone(struct launch *launch)
{
	launch->work->holds++;
	list_append(&launch->communicator->clients, &launch->news.link);
	task_schedule(loop_of(launch), &launch->news.task);
}

void launch_lose_track(struct launch *launch)
{
	launch->unfenced = true;
	if (launch->work->ended)
		hold_until_gone(launch);
}

void launch_stop(struct launch *launch)
{
	if (!launch)
		return;
	timer_stop(loop_of(launch), &launch->poll);
	task_cancel(&launch->outvoted);
	task_cancel(&launch->kernel.task);
	list_remove(&launch->in_communicator);

	struct communicator *communicator = launch->communicator;
	if (launch->committed && list_empty(&communicator->launches))
		timer_stop(communicator->loop, &communicator->watchdog);
	if (launch->committed && launch->work->outcome.status != TUTTI_OK)
		spoil(launch);
	if (launch->unfenced)
		hold_until_gone(launch);
	stand_down(launch);
}

void launch_free(struct launch *launch)
{
	if (!launch)
		return;
	launch_let_go(launch);
	if (launch->holds_frees)
		pinned_hold(false);
}

void backend_forget(tutti_group *group)
{
	group_retire(group->device);
	memory_free(group->device);
}
