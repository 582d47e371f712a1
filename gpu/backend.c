/* The entry from coll/ into gpu/. It claims the operations that have device buffers or a stream,
 * and offers each to the device backends in its table. */
#include "gpu/backend.h"

#include "gpu/cuda/pointers.h"
#include "gpu/examine.h"
#include "gpu/ipc/ipc.h"
#include "gpu/nccl/launch.h"
#include "gpu/staging/staging.h"

#include <errno.h>

/* In order of preference. Staging can run every operation, so it comes last. */
static const struct device_backend *const device_backends[] = {&nccl_backend, &ipc_backend,
							       &staging_backend, NULL};

struct device_world *device_world_of(struct world *world, struct error *error)
{
	if (world->device)
		return world->device;

	struct device_world *made = memory_zalloc(1, sizeof(*made));
	int code = made ? fences_open(&made->fences, &world->runtime->loop) : ENOMEM;
	if (code) {
		memory_free(made);
		error_system(error, code, "cannot watch a device");
		return NULL;
	}
	made->backends = device_backends;
	list_init(&made->launches);
	list_init(&made->communicators);
	return world->device = made;
}

/* Takes over the examination's events, unless it returns NULL. */
static struct device_op *adopt(struct op *op, const struct examination *found)
{
	struct device_world *world = device_world_of(op->group->world, error_last());
	struct event **ready = op_alloc(op, found->ready_count, sizeof(struct event *));
	struct device_op *work =
		world && ready && device_group_of(op->group) ? device_op_new(op, world) : NULL;

	if (!work)
		return NULL;
	work->devices = found->devices;
	work->has_host_memory = found->has_host_memory;
	work->only = found->only;
	work->current = found->current;
	work->places = found->places;
	work->place_count = found->place_count;
	work->ready = memcpy(ready, found->ready, found->ready_count * sizeof(struct event *));
	work->ready_count = found->ready_count;
	work->captured = found->captured;
	return work;
}

static bool claim(struct op *op, bool local, void *stream, bool *negotiation)
{
	bool agrees = op_is_agreement(op); /* an agreement cannot wait for a stream or a copy */
	struct examination found = {.stream = agrees ? NULL : stream,
				    .needs_device = !local && nccl_is_demanded(op, false)};

	if (op->group->device && (found.only = op->group->device->pair_device))
		found.devices = (uint64_t)1
				<< found.only->number; /* this call is made by the loop */
	else if (!examine(op, &found))
		return false;
	if (!found.devices && (agrees || (found.failure.status == TUTTI_OK && !stream &&
					  (local || !nccl_is_demanded(op, found.has_host_memory)))))
		return true;

	struct device_op *work = agrees ? NULL : adopt(op, &found);
	if (!work) {
		while (found.ready_count)
			event_release(&found.ready[--found.ready_count]);
		return agrees && op_invalid("flag is in device memory");
	}
	if (found.devices)
		op->backend = TUTTI_BACKEND_STAGING;

	bool prepared = found.failure.status == TUTTI_OK;
	EACH_BACKEND(backend, device_backends)
		prepared = prepared && (*backend)->prepare(work, local, stream, &found.failure);
	if (!prepared)
		device_op_fail(work, &found.failure);
	*negotiation = work->negotiating;
	return true;
}

/* A captured call waits for its future, which has no device work. Another waits for its launch, and
 * is aborted if there is no memory for that wait. */
static void posted(struct op *op)
{
	tutti_runtime *runtime = op->future.runtime;
	struct device_op *work = op->device;

	if (!work->awaited || (!work->captured.handle && device_op_is_enqueued(work)))
		return;

	tutti_future *launched = work->captured.handle ? NULL : device_op_when_enqueued(work);
	runtime_leave(runtime);
	if (!launched)
		tutti_wait(&op->future, TUTTI_FOREVER);
	else if (tutti_await(launched) != TUTTI_OK)
		tutti_abort(&op->future);
	runtime_lock(runtime);
}

static bool has_ended(const struct op *op)
{
	return op->device->ended;
}

static void close_group(tutti_group *group)
{
	EACH_BACKEND(backend, device_backends)
		if ((*backend)->close_group)
			(*backend)->close_group(group);
	memory_free(group->device);
}

static void close_world(struct world *world)
{
	fences_close(&world->device->fences);
	EACH_BACKEND(backend, device_backends)
		(*backend)->close_world(world->device);
	memory_free(world->device);
}

bool backend_check(const struct settings *settings, struct error *error)
{
	struct error reason;

	if (settings->backend != TUTTI_BACKEND_NCCL ||
	    (devices_count(&reason) && library_load(&nccl_library, &reason)))
		return true;
	error_set(error, TUTTI_UNSUPPORTED, "TUTTI_BACKEND is nccl, but %s", reason.text);
	return false;
}

const struct backend cuda_backend = {
	.driver_hint = &driver_hint,
	.present = driver_present,
	.is_host_memory = pointer_is_host,
	.claim = claim,
	.posted = posted,
	.begin_chunk = staging_begin_chunk,
	.end_chunk = staging_end_chunk,
	.post = staging_post,
	.release = device_op_end,
	.is_releasing = has_ended,
	.forget = close_group,
	.stop = close_world,
};
