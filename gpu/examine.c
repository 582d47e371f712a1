/* These driver calls must be made by the caller's thread, whose default streams and current device
 * they use. */
#include "gpu/examine.h"

#include "coll/op/check.h"
#include "gpu/cuda/pointers.h"
#include "runtime/loop/copy_batch.h"

/* Counts a buffer, and lists it if there is room for the list. */
static void note(struct examination *found, const void *memory, bool *known)
{
	if (found->places)
		found->places[found->place_count].key = (uintptr_t)memory;
	found->place_count++;
	*known = *known && pointer_is_known_host(memory);
}

static void note_side(struct examination *found, const struct blocks *side, bool *known)
{
	struct span run;

	if (span_is_strided(side->all)) { /* it lies within one allocation */
		note(found, span_run(side->all).data, known);
		return;
	}
	for (struct span rest = side->all; blocks_present(side) && rest.size;
	     rest = span_after(rest, run.size))
		note(found, (run = span_run(rest)).data, known);
}

static bool is_same_buffer(struct span in, struct span out)
{
	return in.size && in.data == out.data && !in.layout && !out.layout;
}

/* Returns whether all buffers are known to be host memory. */
static bool note_buffers(struct examination *found, const struct op *op)
{
	bool known = true;

	found->place_count = 0;
	for (size_t i = 0; op->ranges && i < op->range_count; i++)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer */
		note(found, (const void *)op->ranges[i].start, &known);
	if (!op->ranges)
		note_side(found, &op->in, &known);
	if (!op->ranges && !is_same_buffer(op->in.all, op->out.all))
		note_side(found, &op->out, &known);
	return known;
}

static bool locate(struct examination *found, struct pair *place)
{
	int device;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer */
	if (!pointer_device((const void *)place->key, &device, &found->failure))
		return false;
	if (device >= DEVICES_MAX) {
		error_set(&found->failure, TUTTI_UNSUPPORTED,
			  "Tutti uses only the first %d devices", DEVICES_MAX);
		return false;
	}
	place->value = (uint64_t)device;
	if (device == TUTTI_NO_DEVICE)
		found->has_host_memory = true;
	else
		found->devices |= (uint64_t)1 << device;
	return true;
}

static bool locate_all(struct examination *found)
{
	for (size_t i = 0; i < found->place_count; i++)
		if (!locate(found, &found->places[i]))
			return false;

	uint64_t devices = found->devices;
	if (devices && (found->has_host_memory || devices & (devices - 1))) {
		found->places = sort_pairs(found->places, found->place_count);
		return true;
	}
	found->places = NULL;
	return !devices || (found->only = device_find(__builtin_ctzll(devices), &found->failure));
}

/* Returns the stream's device, or NULL. Only the stream of a call on one device may be captured. */
static struct device *note_stream(struct examination *found, void *given, struct device *device)
{
	struct error *error = &found->failure;
	struct stream stream;
	bool captured = false;

	if (!stream_resolve(&stream, given, device, error))
		return NULL;

	bool may_capture = !found->ready_count && !found->has_host_memory &&
			   (!found->devices || found->only == stream.device);
	if (may_capture ? !stream_is_captured(stream, &captured, error)
			: !stream_check_uncaptured(stream, error))
		return NULL;
	if (captured)
		found->captured = stream;
	else if ((found->ready[found->ready_count] = event_record(stream, error)))
		found->ready_count++;
	else
		return NULL;
	return stream.device;
}

/* A stream that the user names is waited for, whichever device it is on. On every other device with
 * a buffer, the thread's current stream is. */
static bool note_streams(struct examination *found)
{
	uint64_t left = found->devices;
	void *given = found->stream;

	if (!stream_is_default(given) || (given && !left)) {
		const struct device *device = note_stream(found, given, NULL);

		if (!device)
			return false;
		left &= ~((uint64_t)1 << device->number);
		given = NULL;
	}
	for (; left; left &= left - 1) {
		struct device *device = device_find(__builtin_ctzll(left), &found->failure);

		if (!device || !note_stream(found, given, device))
			return false;
	}
	return true;
}

static void ask_driver(struct examination *found)
{
	if (locate_all(found) && note_streams(found) && found->needs_device && !found->devices &&
	    !found->has_host_memory)
		found->current = device_find(TUTTI_CURRENT_DEVICE, &found->failure);
}

/* The operation has no place in any order yet, so only its future has to be hidden from the other
 * threads. They must not leave their copies to this thread's batch either. */
static void ask_driver_unlocked(struct op *op, struct examination *found)
{
	tutti_runtime *runtime = op->future.runtime;
	struct loop *loop = &runtime->loop;
	struct copy_batch *batch = loop->batch;

	if (batch)
		copy_batch_close(loop, batch);
	loop->batch = NULL;
	list_remove(&op->future.link);
	runtime->assistants++; /* so that finalize waits for this thread */
	runtime_leave(runtime);
	ask_driver(found);
	found->residual_is_on_device =
		op->residual && op->in.all.size && !pointer_is_host(op->residual);
	group_lock(op->group);
	runtime->assistants--;
	list_append(&runtime->pending, &op->future.link);
	if (batch)
		copy_batch_open(loop, batch, batch->group);
	loop->batch = batch;
}

bool examine(struct op *op, struct examination *found)
{
	const struct world *world = op->group->world;

	if (note_buffers(found, op) && pointer_is_known_host(op->residual) && !found->stream &&
	    (found->place_count || !found->needs_device)) {
		found->has_host_memory = found->place_count > 0;
		return true;
	}
	if (!(found->places = op_alloc(op, 2 * found->place_count, sizeof(*found->places))))
		return false;
	note_buffers(found, op);
	ask_driver_unlocked(op, found);
	if (world->state == WORLD_OPEN && !found->residual_is_on_device)
		return true;
	while (found->ready_count)
		event_release(&found->ready[--found->ready_count]);
	if (world->state == WORLD_OPEN)
		return op_invalid("options.residual must be in host memory");
	error_set(error_last(), TUTTI_INVALID, "%s", world_refusal(world)->error);
	return false;
}
