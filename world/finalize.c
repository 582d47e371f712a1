/* Finalize: drains a world's operations, says goodbye, and frees it. */
#include "world/finalize.h"
#include "coll/run/failures.h"
#include "diag/observe.h"
#include "net/join.h"
#include "net/p2p/delivery.h"
#include "runtime/embed.h"
#include "runtime/future/callbacks.h"
#include "runtime/lifecycle.h"
#include "runtime/progress.h"

#include <inttypes.h>

enum {
	FORGOTTEN_NAMED = 8
};

static void abort_finalize(tutti_future *future)
{
	future_unlisten(&((struct world_future *)future)->step);
	future_fail(future, TUTTI_ABORTED, "finalize was aborted");
}

const struct future_class finalize_class = {.abort = abort_finalize};

/* TUTTI_OK if leaving now loses no data of an operation that has succeeded. */
static tutti_status check_delivered(const struct world *world, struct error *error)
{
	const struct peer *peer = world->group->size ? delivery_failure(&world->net) : NULL;

	if (!peer)
		return TUTTI_OK;
	error_set(error, peer->undelivered ? TUTTI_PEER_LOST : TUTTI_TIMEOUT,
		  "finalize has dropped data of operations that had succeeded: ");
	describe_rank(world->group, peer->rank, error);
	error_append(error, peer->undelivered ? " had not taken it when its link ended"
					      : " has not taken it in time");
	return error->status;
}

void finalize_conclude(struct world *world)
{
	struct error error;
	tutti_status status = check_delivered(world, &error);

	if (future_pending(&world->finalize->future))
		future_finish(&world->finalize->future, status,
			      status == TUTTI_OK ? NULL : error.text);
}

/* Finds a pending operation. Skipped futures move to the end, so that the next search is short. */
static tutti_future *first_op(tutti_runtime *runtime, bool draining)
{
	runtime_start_deferred(runtime);
	LIST_EACH(at, &runtime->pending) {
		struct op *op = op_of(OWNER(at, tutti_future, link));

		if (op && (op->drains || !draining)) {
			list_remove(&runtime->pending);
			list_append(at, &runtime->pending);
			return &op->future;
		}
	}
	return NULL;
}

/* Callbacks and tasks may start more work, so finalize advances only after they have all run. After
 * the last operation, one round of callbacks is enough: a callback that keeps registering itself
 * again must not delay finalize. */
static void step(struct task *task)
{
	struct world_future *finalize = OWNER(task, struct world_future, step.task);
	struct world *world = finalize->world;
	tutti_runtime *runtime = world->runtime;
	tutti_future *next = first_op(runtime, world->state == WORLD_OPEN);
	bool calling = !list_empty(&runtime->due) || (runtime->calling && !finalize->step.callback);
	bool had_round = world->state == WORLD_LEAVING && finalize->step.callback;

	future_unlisten(&finalize->step);
	if (next || (!had_round && (calling || !list_empty(&runtime->loop.tasks)))) {
		future_listen(runtime, next, &finalize->step, step, !next && calling);
		if (next && world->state == WORLD_LEAVING)
			future_abort(next);
	} else if (world->state == WORLD_OPEN) {
		world->state = WORLD_LEAVING;
		world->net.discards_messages = true;
		future_listen(runtime, NULL, &finalize->step, step, false);
	} else {
		log_write(&world->net.settings.log, TUTTI_LOG_INFO,
			  "rank %d finalizes; operations: %" PRIu64 " ended, %" PRIu64 " failed",
			  world->net.rank, world->journal.ended, world->journal.failed);
		net_leave(&world->net, world->group->timeout_ms);
	}
}

static tutti_future *start(struct world *world)
{
	tutti_runtime *runtime = world->runtime;
	tutti_future *future = &world->finalize->future;

	if (!list_empty(&future->link))
		return future;
	list_append(&runtime->pending, &future->link);

	runtime->embedding.posted = true;
	future_abort(&world->init->future);
	if (world->state == WORLD_FAILED)
		finalize_conclude(world);
	else
		future_listen(runtime, NULL, &world->finalize->step, step, false);
	return future;
}

static tutti_status check_world(const tutti_group *group)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "tutti_finalize: world is NULL");
	if (group != group->world->group)
		return error_set(error_last(), TUTTI_INVALID,
				 "tutti_finalize: group '%s' is no world; use tutti_group_release",
				 group->name);
	return TUTTI_OK;
}

tutti_future *tutti_finalize_start(tutti_group *group)
{
	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	runtime_lock(group->runtime);

	tutti_future *future = check_world(group) == TUTTI_OK
				       ? future_hold(start(group->world))
				       : future_failed(group->runtime, "finalize", TUTTI_INVALID,
						       "%s", tutti_last_error());
	runtime_leave(group->runtime);
	return future;
}

/* Runs tasks and callbacks. False if there were none. */
static bool settle_once(tutti_runtime *runtime)
{
	if (!runtime->calling)
		return callbacks_run(runtime) + loop_run_tasks(&runtime->loop) > 0;
	runtime_alert(runtime);
	condition_wait(&runtime->changed, &runtime->lock, loop_deadline(&runtime->loop, 1));
	return true;
}

static void abort_the_rest(tutti_runtime *runtime)
{
	runtime->phase = RUNTIME_CLOSING;
	do {
		while (!list_empty(&runtime->pending)) {
			tutti_future *first = OWNER(runtime->pending.next, tutti_future, link);

			future_abort(future_hold(first));
			if (future_pending(first)) /* a device may still have its buffers */
				progress_wait(runtime, first, NEVER);
			future_drop(first);
		}
	} while (settle_once(runtime));
}

static void warn_of_forgotten(const struct world *world)
{
	struct error names = {.text = ""};
	size_t count = 0;

	LIST_EACH(at, &world->runtime->finished) {
		const tutti_future *future = OWNER(at, tutti_future, link);

		if (future->observed || count++ >= FORGOTTEN_NAMED)
			continue;
		error_append(&names, "%s", count > 1 ? ", " : "");
		describe_future(future, &names);
	}
	if (count > FORGOTTEN_NAMED)
		error_append(&names, " and %zu more", count - FORGOTTEN_NAMED);
	if (count)
		log_write(&world->net.settings.log, TUTTI_LOG_WARNING,
			  "rank %d finalizes with %zu future%s never waited for, tested or "
			  "released: %s",
			  world->net.rank, count, count > 1 ? "s" : "", names.text);
}

/* It also releases the runtime's lock. */
static void world_free(struct world *world)
{
	LIST_EACH(at, &world->groups)
		group_free(OWNER(at, tutti_group, link));
	failures_free(&world->failures);
	if (world->device)
		world->backend->stop(world);
	observe_stop(world);
	for (size_t i = 0; i < USER_OPS; i++)
		memory_free(world->user_ops[i]);
	if (world->state != WORLD_FAILED)
		net_free(&world->net);
	future_drop(&world->init->future);
	future_drop(&world->finalize->future);
	runtime_close(world->runtime);
	memory_free(world);
}

tutti_status tutti_finalize(tutti_group *group)
{
	if (check_world(group) != TUTTI_OK)
		return TUTTI_INVALID;
	if (callbacks_inside())
		return error_set(error_last(), TUTTI_INVALID,
				 "a callback cannot call tutti_finalize, which blocks; use "
				 "tutti_finalize_start");

	struct world *world = group->world;
	tutti_runtime *runtime = world->runtime;
	runtime_lock(runtime);
	embed_release_callbacks(runtime);
	progress_wait(runtime, start(world), NEVER);
	if (world->state == WORLD_OPEN)
		world->state = WORLD_LEAVING;
	world->net.discards_messages = true;
	abort_the_rest(runtime);
	warn_of_forgotten(world);

	tutti_status status = check_delivered(world, error_last());
	world_free(world);
	return status;
}
