/* Finds out where an operation's buffers are, and notes what it has to wait for. */
#include "coll/backend.h"
#include "gpu/device_op.h"
#include "gpu/nccl/launch.h"
#include "gpu/recognise.h"

struct whereabouts {
	uint64_t devices;
	bool host;
	struct error *error;
};

static bool locate(struct whereabouts *found, const void *memory)
{
	int device;

	if (!recognise(memory, &device, found->error))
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

static bool locate_side(struct whereabouts *found, const struct blocks *side)
{
	struct span run;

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

static bool locate_buffers(struct whereabouts *found, const struct op *op)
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

static bool mark_stream(struct device_op *work, struct stream stream, struct error *error)
{
	return mark_users_stream(&work->ready[work->ready_count++], stream, error);
}

/* A stream that is named counts whichever device it is on. The devices that it is not on wait for
 * the thread's current streams there. */
static bool mark_streams(struct device_op *work, void *given, struct error *error)
{
	uint64_t left = work->devices;
	struct stream stream;

	if (!stream_is_default(given)) {
		if (!stream_resolve(&stream, given, NULL, error) ||
		    !mark_stream(work, stream, error))
			return false;
		left &= ~((uint64_t)1 << stream.device->number);
		given = NULL;
	}
	for (; left; left &= left - 1) {
		struct device *device = device_find(__builtin_ctzll(left), error);

		if (!device || !stream_resolve(&stream, given, device, error) ||
		    !mark_stream(work, stream, error))
			return false;
	}
	return true;
}

/* No stream of ours touches host memory, so the host itself has to wait. */
static bool await_stream(struct device_op *work, void *given, struct error *error)
{
	struct stream stream;
	struct mark mark;

	if (!stream_resolve(&stream, given, work->only, error) ||
	    !mark_users_stream(&mark, stream, error))
		return false;
	device_op_await(work, mark, &work->wake);
	return true;
}

static bool prepare(struct device_op *work, bool local, void *stream, struct error *error)
{
	uint64_t devices = work->devices;

	if (devices && !(devices & (devices - 1)) && !work->has_host_memory &&
	    !(work->only = device_find(__builtin_ctzll(devices), error)))
		return false;
	if ((devices && !mark_streams(work, stream, error)) ||
	    (!local && !launch_consider(work, error)))
		return false;
	return !stream || work->launch || (devices && !work->has_host_memory) ||
	       await_stream(work, stream, error);
}

bool backend_claim(struct op *op, bool local, void *stream, bool *negotiation)
{
	struct error error;
	struct whereabouts found = {.error = &error};
	bool located = locate_buffers(&found, op);

	if (op_is_agreement(op)) /* its vote cannot wait for anything */
		return !found.devices || op_invalid("flag is in device memory");
	if (located && !found.devices && !stream && (local || !launch_is_demanded(op, found.host)))
		return true;

	struct device_op *work = device_op_new(op);
	size_t streams = (size_t)__builtin_popcountll(found.devices) + 1;
	if (!work || !(work->ready = op_alloc(op, streams, sizeof(*work->ready))))
		return false;
	work->devices = found.devices;
	work->has_host_memory = found.host;
	if (found.devices)
		op->backend = TUTTI_BACKEND_STAGING;
	op->staged |= found.devices && !work->script;
	if (!located || !prepare(work, local, stream, &error))
		device_op_fail(work, &error);
	*negotiation = work->launch;
	return true;
}
