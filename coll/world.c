/* Init and finalize. */
#include "coll/world.h"

#include "coll/observe/observe.h"
#include "runtime/callbacks.h"
#include "runtime/progress.h"

#include <errno.h>
#include <inttypes.h>

enum {
	FORGOTTEN_NAMED = 8
};

static void on_passage(struct net *net, const struct error *error)
{
	future_finish(OWNER(net, struct world, net)->passage, error ? error->status : TUTTI_OK,
		      error ? error->text : NULL);
}

static tutti_status await_passage(struct world *world)
{
	progress_wait(world->runtime, world->passage, NEVER);

	tutti_status status = world->passage->status;
	if (status != TUTTI_OK)
		error_set(error_last(), status, "%s", tutti_future_error(world->passage));
	future_drop(world->passage);
	return status;
}

/* Gives up the lock. */
static void world_free(struct world *world, bool joined)
{
	LIST_EACH(at, &world->groups)
		group_free(OWNER(at, tutti_group, link));
	observe_stop(world);
	for (size_t i = 0; i < USER_OPS; i++)
		memory_free(world->user_ops[i]);
	if (joined)
		net_free(&world->net);
	runtime_close(world->runtime);
	memory_free(world);
}

static tutti_status join(struct world *world, const struct settings *settings)
{
	tutti_runtime *runtime = world->runtime;

	net_join(&world->net, &runtime->loop, &runtime->pool, settings, on_passage);
	runtime->meeting = true;

	tutti_status status = await_passage(world);
	runtime->meeting = false;
	if (status != TUTTI_OK)
		return status;
	world->group = group_new(world, world->net.world, "world", settings->timeout_ms);
	if (!world->group)
		return error_system(error_last(), ENOMEM, "init failed");
	world->net.world->users++; /* the net keeps a use of its own */
	return observe_start(world, error_last());
}

tutti_status tutti_init(const tutti_config *config, tutti_group **out)
{
	struct error *error = error_last();
	struct settings settings;

	if (!out)
		return error_set(error, TUTTI_INVALID, "tutti_init: world is NULL");
	*out = NULL;
	if (callbacks_inside())
		return error_set(error, TUTTI_INVALID,
				 "a callback cannot call tutti_init, which blocks");
	if (settings_read(&settings, config, error) != TUTTI_OK ||
	    observe_check(&settings, error) != TUTTI_OK)
		return error->status;

	struct world *world = memory_zalloc(1, sizeof(*world));
	if (!world)
		return error_system(error, ENOMEM, "init failed");
	list_init(&world->groups);
	world->runtime =
		runtime_open(settings.loop, settings.progress == TUTTI_PROGRESS_THREAD, error);
	if (!world->runtime) {
		memory_free(world);
		return error->status;
	}

	runtime_lock(world->runtime);
	world->passage = future_new(world->runtime, NULL, sizeof(tutti_future), "init");

	bool joins = world->passage;
	tutti_status status =
		joins ? join(world, &settings) : error_system(error, ENOMEM, "init failed");
	if (status != TUTTI_OK) {
		log_write(&settings.log, TUTTI_LOG_INFO, "rank %d: %s", settings.rank, error->text);
		world_free(world, joins);
		return status;
	}
	*out = world->group;
	runtime_leave(world->runtime);
	return TUTTI_OK;
}

static tutti_future *first_to_drain(const tutti_runtime *runtime)
{
	LIST_EACH(at, &runtime->pending) {
		struct op *op = op_of(OWNER(at, tutti_future, link));

		if (op && op->drains)
			return &op->future;
	}
	return NULL;
}

/* Runs tasks and callbacks, which may start more work. False if there were none. */
static bool settle_once(tutti_runtime *runtime)
{
	if (!runtime->calling)
		return callbacks_run(runtime) + loop_run_tasks(&runtime->loop) > 0;
	runtime_alert(runtime);
	runtime_sleep(runtime, &runtime->changed, loop_deadline(&runtime->loop, 1));
	return true;
}

static void drain(tutti_runtime *runtime)
{
	do {
		for (tutti_future *future; (future = first_to_drain(runtime));) {
			progress_wait(runtime, future_hold(future), NEVER);
			future_drop(future);
		}
	} while (settle_once(runtime));

	runtime->closing = true;
	do {
		while (!list_empty(&runtime->pending))
			future_abort(OWNER(runtime->pending.next, tutti_future, link));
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

tutti_status tutti_finalize(tutti_group *group)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "tutti_finalize: world is NULL");
	if (group != group->world->group)
		return error_set(error_last(), TUTTI_INVALID,
				 "tutti_finalize: group '%s' is no world; use tutti_group_release",
				 group->name);
	if (callbacks_inside())
		return error_set(error_last(), TUTTI_INVALID,
				 "a callback cannot call tutti_finalize, which blocks");

	struct world *world = group->world;
	tutti_runtime *runtime = world->runtime;
	runtime_lock(runtime);
	runtime->callers_call_back |= runtime->confined;
	runtime->confined = false;
	drain(runtime);
	warn_of_forgotten(world);
	log_write(&world->net.settings.log, TUTTI_LOG_INFO,
		  "rank %d finalizes; operations: %" PRIu64 " ended, %" PRIu64 " failed",
		  world->net.rank, world->journal.ended, world->journal.failed);

	/* Without memory to wait with, the goodbye is said without waiting. */
	world->passage = future_new(runtime, NULL, sizeof(tutti_future), "finalize");
	if (world->passage) {
		net_leave(&world->net);
		await_passage(world);
	}
	world_free(world, true);
	return TUTTI_OK;
}

tutti_runtime *tutti_group_runtime(tutti_group *group)
{
	return group ? group->runtime : NULL;
}
