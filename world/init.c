/* Init: makes a world, and has its net join the job. */
#include "world/init.h"
#include "diag/observe.h"
#include "gpu/backend.h"
#include "gpu/cuda/pointers.h"
#include "gpu/negotiation.h"
#include "net/join.h"
#include "runtime/base/standard_files.h"
#include "runtime/cpu_quota.h"
#include "runtime/future/callbacks.h"
#include "runtime/lifecycle.h"
#include "world/finalize.h"
#include "world/notify.h"

#include <errno.h>

/* Frees the net now, and not with the world, so that the other ranks do not wait for this one. */
static void fail(struct world *world, const struct error *error)
{
	log_write(&world->net.settings.log, TUTTI_LOG_INFO, "rank %d: %s", world->net.settings.rank,
		  error->text);
	future_unlisten(&world->init->step);
	net_free(&world->net);
	world->state = WORLD_FAILED;
	world->runtime->phase = RUNTIME_RUNNING;
	future_finish(&world->init->future, error->status, error->text);
}

static void abort_init(tutti_future *future)
{
	fail(((struct world_future *)future)->world,
	     &(struct error){TUTTI_ABORTED, "init was aborted"});
}

static size_t cache_share(const struct hosts *hosts)
{
	size_t share =
		cache_bytes() / (size_t)(hosts->starts[hosts->own + 1] - hosts->starts[hosts->own]);

	return share ? MIN(share, CACHE_SHARE_MOST_BYTES) : CACHE_SHARE_MOST_BYTES;
}

/* Compares host names, since ranks that talk over TCP share their host's cores too. */
static int ranks_on_host(const struct net *net)
{
	int ranks = 0;

	for (int rank = 0; rank < net->size; rank++)
		ranks += strcmp(net->endpoints[rank].hostname,
				net->endpoints[net->rank].hostname) == 0;
	return ranks;
}

static tutti_status open_world(struct world *world, struct error *error)
{
	if (observe_start(world, error) != TUTTI_OK)
		return error->status;
	if (!group_set_context(world->group, world->net.world)) {
		observe_stop(world);
		return error_system(error, ENOMEM, "init failed");
	}
	world->net.world->users++; /* the net keeps a use of its own */
	world->cache_share = cache_share(world->group->hosts);
	oversubscription_set_quota(&world->runtime->oversubscription, cpu_quota(""),
				   ranks_on_host(&world->net));
	world->runtime->oversubscription.ranks_per_cpu = net_ranks_per_cpu(&world->net);
	world->runtime->elastic = settings_are_elastic(&world->net.settings);
	world->state = WORLD_OPEN;
	world->runtime->phase = RUNTIME_RUNNING;
	notify_joined();
	return TUTTI_OK;
}

static void conclude(struct task *task)
{
	struct world_future *init = OWNER(task, struct world_future, step.task);

	future_unlisten(&init->step);
	if (init->failure.status == TUTTI_OK && open_world(init->world, &init->failure) == TUTTI_OK)
		future_finish(&init->future, TUTTI_OK, NULL);
	else
		fail(init->world, &init->failure);
}

/* This is called from inside the net, which `fail` would free, so a task does the rest. */
static void on_net_done(struct net *net, const struct error *error)
{
	struct world *world = OWNER(net, struct world, net);

	if (world->state != WORLD_JOINING) {
		finalize_conclude(world);
		return;
	}
	world->init->failure = error ? *error : (struct error){TUTTI_OK, ""};
	future_listen(world->runtime, NULL, &world->init->step, conclude, false);
}

static struct world_future *world_future_new(struct world *world, const struct future_class *class,
					     const char *name)
{
	struct world_future *made =
		(struct world_future *)future_new(world->runtime, class, sizeof(*made), name);

	if (made) {
		made->future.observed = true; /* finalize must not warn that it was forgotten */
		made->world = world;
		made->step.future = NULL;
	}
	return made;
}

/* Returns a world whose runtime is locked, or NULL. */
static struct world *world_new(const struct settings *settings, struct error *error)
{
	static const struct future_class class = {.abort = abort_init};
	tutti_runtime *runtime =
		runtime_open(settings->loop, settings->progress == TUTTI_PROGRESS_THREAD, error);

	if (!runtime)
		return NULL;
	runtime_lock(runtime);

	struct world *world = memory_zalloc(1, sizeof(*world));
	if (world) {
		world->runtime = runtime;
		world->backend = &cuda_backend;
		list_init(&world->groups);
		world->group = group_new(world, "world", settings->timeout_ms);
	}
	if (world && world->group) {
		world->group->backend = settings->backend;
		world->init = world_future_new(world, &class, "init");
	}
	if (world && world->init &&
	    (world->finalize = world_future_new(world, &finalize_class, "finalize"))) {
		list_remove(&world->finalize->future.link); /* until finalize starts */
		return world;
	}

	error_system(error, ENOMEM, "init failed");
	if (world && world->init) {
		future_finish(&world->init->future, TUTTI_OK, NULL);
		future_drop(&world->init->future);
	}
	if (world && world->group)
		group_free(world->group);
	memory_free(world);
	runtime_close(runtime);
	return NULL;
}

/* On failure, returns false and sets the thread's last error. */
static bool prepare(const tutti_config *config, struct settings *settings, tutti_group **world)
{
	struct error *error = error_last();

	if (!world) {
		error_set(error, TUTTI_INVALID, "tutti_init: world is NULL");
		return false;
	}
	*world = NULL;
	standard_files_reserve();
	return net_configure(settings, config, error) == TUTTI_OK &&
	       observe_check(settings, error) == TUTTI_OK && backend_check(settings, error) &&
	       net_prepare(settings, error) == TUTTI_OK;
}

/* If no world can be made, returns NULL and sets the thread's last error. */
static tutti_future *start(const struct settings *settings, tutti_group **out)
{
	struct world *world = world_new(settings, error_last());

	if (!world)
		return NULL;

	tutti_runtime *runtime = world->runtime;
	tutti_future *init = future_hold(&world->init->future); /* the world keeps its own too */
	*out = world->group;
	net_join(&world->net, &runtime->loop, &runtime->pool, settings, &nccl_negotiator,
		 on_net_done);
	runtime_leave(runtime);
	return init;
}

tutti_future *tutti_init_start(const tutti_config *config, tutti_group **world)
{
	struct settings settings;
	tutti_future *init = prepare(config, &settings, world) ? start(&settings, world) : NULL;

	return init ? init : future_orphan("init", error_last());
}

tutti_status init_with(const struct settings *settings, tutti_group **world)
{
	tutti_future *init = start(settings, world);

	if (!init)
		return error_last()->status;

	tutti_status status = tutti_await(init);
	if (status != TUTTI_OK) {
		tutti_finalize(*world);
		*world = NULL;
	} else {
		driver_watch();
	}
	return status;
}

tutti_status tutti_init(const tutti_config *config, tutti_group **world)
{
	struct settings settings;

	if (callbacks_inside()) {
		if (world)
			*world = NULL;
		return error_set(error_last(), TUTTI_INVALID,
				 "a callback cannot call tutti_init, which blocks; use "
				 "tutti_init_start");
	}
	if (!prepare(config, &settings, world))
		return error_last()->status;
	return init_with(&settings, world);
}
