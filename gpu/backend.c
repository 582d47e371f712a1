/* The entry from coll/ into gpu/. It claims the operations that have device buffers or a stream,
 * and offers each to the device backends in its table. */
#include "gpu/backend.h"

#include "gpu/cuda/pointers.h"
#include "gpu/nccl/launch.h"
#include "gpu/staging/staging.h"

#include <errno.h>

/* In order of preference. Staging can run every operation, so it comes last. */
static const struct device_backend *const device_backends[] = {&nccl_backend, &staging_backend,
							       NULL};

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

struct locations {
	uint64_t devices;
	bool host;
	struct error *error;
};

static bool locate(struct locations *found, const void *memory)
{
	int device;

	if (!pointer_device(memory, &device, found->error))
		return false;
	if (device >= DEVICES_MAX) {
		error_set(found->error, TUTTI_UNSUPPORTED, "Tutti uses only the first %d devices",
			  DEVICES_MAX);
		return false;
	}
	if (device == TUTTI_NO_DEVICE)
		found->host = true;
	else
		found->devices |= (uint64_t)1 << device;
	return true;
}

static bool locate_side(struct locations *found, const struct blocks *side)
{
	struct span run;

	if (span_is_strided(side->all)) /* it lies within one allocation */
		return locate(found, span_run(side->all).data);
	for (struct span rest = side->all; blocks_present(side) && rest.size;
	     rest = span_after(rest, run.size))
		if (!locate(found, (run = span_run(rest)).data))
			return false;
	return true;
}

static bool is_same_buffer(struct span in, struct span out)
{
	return in.size && in.data == out.data && !in.layout && !out.layout;
}

static bool locate_buffers(struct locations *found, const struct op *op)
{
	if (!op->ranges)
		return locate_side(found, &op->in) &&
		       (is_same_buffer(op->in.all, op->out.all) || locate_side(found, &op->out));
	for (size_t i = 0; i < op->range_count; i++)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer */
		if (!locate(found, (const void *)op->ranges[i].start))
			return false;
	return true;
}

/* Records the events that the operation must wait for. A stream that the user names is waited for,
 * whichever device it is on. On every other device with a buffer, the thread's current stream
 * is. */
static bool record_ready_events(struct device_op *work, void *given, struct error *error)
{
	uint64_t left = work->devices;

	if (!stream_is_default(given)) {
		if (!event_record_user(&work->ready[work->ready_count++], given, NULL, error))
			return false;
		left &= ~((uint64_t)1 << work->ready[0].device->number);
		given = NULL;
	}
	for (; left; left &= left - 1) {
		struct device *device = device_find(__builtin_ctzll(left), error);

		if (!device ||
		    !event_record_user(&work->ready[work->ready_count++], given, device, error))
			return false;
	}
	return true;
}

static bool prepare(struct device_op *work, bool local, void *stream, struct error *error)
{
	uint64_t devices = work->devices;

	if (devices && !(devices & (devices - 1)) && !work->has_host_memory &&
	    !(work->only = device_find(__builtin_ctzll(devices), error)))
		return false;
	if (devices && !record_ready_events(work, stream, error))
		return false;
	EACH_BACKEND(backend, work->world->backends)
		if (!(*backend)->prepare(work, local, stream, error))
			return false;
	return true;
}

static bool claim(struct op *op, bool local, void *stream, bool *negotiation)
{
	struct error error;
	struct locations found = {.error = &error};
	bool located = locate_buffers(&found, op);

	if (op_is_agreement(op)) /* an agreement cannot wait for a stream or a copy */
		return !found.devices || op_invalid("flag is in device memory");
	if (located && !found.devices && !stream && (local || !nccl_is_demanded(op, found.host)))
		return true;

	struct device_world *world = device_world_of(op->group->world, error_last());
	struct device_op *work = world ? device_op_new(op, world) : NULL;
	size_t streams = (size_t)__builtin_popcountll(found.devices) + 1;
	if (!work || !(work->ready = op_alloc(op, streams, sizeof(*work->ready))))
		return false;
	work->devices = found.devices;
	work->has_host_memory = found.host;
	if (found.devices)
		op->backend = TUTTI_BACKEND_STAGING;
	if (!located || !prepare(work, local, stream, &error))
		device_op_fail(work, &error);
	*negotiation = work->negotiating;
	return true;
}

static bool has_ended(const struct op *op)
{
	return op->device->ended;
}

static void close_world(struct world *world)
{
	EACH_BACKEND(backend, device_backends)
		(*backend)->close_world(world->device);
	watch_close(&world->runtime->loop, &world->device->fences.watch);
	memory_free(world->device);
}

const struct backend cuda_backend = {
	.driver_hint = &driver_hint,
	.present = driver_present,
	.is_host_memory = pointer_is_host,
	.claim = claim,
	.begin_chunk = staging_begin_chunk,
	.end_chunk = staging_end_chunk,
	.post = staging_post,
	.release = device_op_end,
	.is_releasing = has_ended,
	.forget = nccl_close_group,
	.stop = close_world,
};
