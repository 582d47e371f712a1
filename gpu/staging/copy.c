/* Each operation borrows one stream for each device and direction. So loads overlap with stores,
 * and an operation that waits for the user's kernels does not delay other operations.
 *
 * A copy of pageable memory blocks the driver thread until its stream has reached it. Such copies
 * therefore wait for the user's kernels on the host, and use a stream that waits for nothing. */
#include "gpu/staging/copy.h"

#include <errno.h>

#define COPY_STREAMS 128             /* on a device: two for each of 64 operations */
#define PAGEABLE_STREAM COPY_STREAMS /* the index of one more */
#define COPIES_PER_FENCE 28          /* the struct then fits 2 KiB */

struct pooled_stream {
	struct stream stream; /* the driver thread creates it at first use */
	unsigned users;
};

struct copy_stream {
	struct copy_stream *next;
	const struct device *device;
	enum direction direction;
	struct pooled_stream *pooled;
	bool has_waited; /* for the user's streams; only the driver thread uses it */
};

struct device_copy {
	char *to;
	const char *from;
	size_t bytes;
};

/* Copies in one direction on one device. */
struct copies {
	struct op_fence fence;
	struct copies *next;
	struct device *device;
	enum direction direction;
	struct pooled_stream *pooled;
	struct copy_stream *borrowed; /* NULL for pageable memory */
	size_t count;
	struct device_copy all[COPIES_PER_FENCE];
};

static struct pooled_stream *pool_on(struct device_op *work, const struct device *device)
{
	struct pooled_stream **pool = &work->world->streams[device->number];

	if (!*pool)
		*pool = memory_zalloc(COPY_STREAMS + 1, sizeof(**pool));
	return *pool;
}

/* Takes the first of the pool's streams with the fewest users, unless the operation has one. */
static struct copy_stream *borrow(struct device_op *work, struct pooled_stream *pool,
				  const struct copies *copies)
{
	struct pooled_stream *best = pool;
	struct copy_stream *borrowed;

	for (borrowed = work->copy_streams; borrowed; borrowed = borrowed->next)
		if (borrowed->direction == copies->direction && borrowed->device == copies->device)
			return borrowed;
	if (!(borrowed = op_alloc(work->op, 1, sizeof(*borrowed))))
		return NULL;
	for (int i = 1; i < COPY_STREAMS && best->users; i++)
		if (pool[i].users < best->users)
			best = &pool[i];
	best->users++;
	*borrowed = (struct copy_stream){work->copy_streams, copies->device, copies->direction,
					 .pooled = best};
	return work->copy_streams = borrowed;
}

/* Runs on the driver thread. */
static bool enqueue(struct fence *fence)
{
	struct copies *copies = OWNER(fence, struct copies, fence.fence);
	struct stream *stream = &copies->pooled->stream;
	struct copy_stream *borrowed = copies->borrowed;

	if (!stream->handle && !stream_create(stream, copies->device, &fence->failure))
		return false;
	if (borrowed && !borrowed->has_waited &&
	    !(borrowed->has_waited =
		      device_op_wait_ready(copies->fence.work, *stream, &fence->failure)))
		return false;
	fence->stream = *stream;
	for (const struct device_copy *at = copies->all; at < copies->all + copies->count; at++)
		if (!CUDA_ON(copies->device, &fence->failure, cuMemcpyAsync, (uintptr_t)at->to,
			     (uintptr_t)at->from, at->bytes, stream->handle))
			return false;
	return true;
}

static struct copies *copies_for(struct device_op *work, int number, enum direction direction)
{
	struct copies *copies = work->copies;
	struct error error;

	if (copies && copies->device->number == number && copies->direction == direction &&
	    copies->count < COPIES_PER_FENCE)
		return copies;
	if (!(copies = device_op_new_fence(work, sizeof(*copies))))
		return NULL;
	copies->next = work->copies;
	copies->device = device_find(number, &error);
	copies->direction = direction;
	return work->copies = copies;
}

void copy_enqueue(struct device_op *work, enum direction direction, struct span buffer, char *stage)
{
	while (buffer.size) {
		struct span run = span_run(buffer);
		struct device_copy copy = {direction == LOAD ? stage : run.data,
					   direction == LOAD ? run.data : stage, run.size};
		int number = device_op_locate(work, run.data);
		struct copies *copies;

		if (number == TUTTI_NO_DEVICE)
			memcpy(copy.to, copy.from, copy.bytes);
		else if ((copies = copies_for(work, number, direction)))
			copies->all[copies->count++] = copy;
		buffer = span_after(buffer, run.size);
		stage += run.size;
	}
}

static bool choose_stream(struct device_op *work, struct copies *copies, bool pageable)
{
	struct pooled_stream *pool = pool_on(work, copies->device);

	if (pool && pageable) {
		copies->pooled = &pool[PAGEABLE_STREAM];
		copies->fence.fence.gates = work->ready;
		copies->fence.fence.gate_count = work->ready_count;
	} else if (pool && (copies->borrowed = borrow(work, pool, copies))) {
		copies->pooled = copies->borrowed->pooled;
	}
	return copies->pooled;
}

void copies_fence(struct device_op *work, struct waiter *waiter, struct copy_options options)
{
	for (struct copies *copies; (copies = work->copies);) {
		struct error error;

		work->copies = copies->next;
		copies->fence.fence.enqueue = enqueue;
		copies->fence.essential = options.essential;
		if (choose_stream(work, copies, options.pageable)) {
			device_op_start_fence(&copies->fence, waiter);
			continue;
		}
		pool_return(&work->op->future.runtime->pool, copies, sizeof(*copies));
		error_system(&error, ENOMEM, "cannot create a stream");
		device_op_fail(work, &error);
		work->lost_copy = true;
	}
}

void copy_streams_return(struct device_op *work)
{
	for (struct copy_stream *at = work->copy_streams; at; at = at->next)
		at->pooled->users--;
}

void copy_streams_free(struct device_world *world)
{
	for (int number = 0; number < DEVICES_MAX; number++) {
		for (int i = 0; world->streams[number] && i <= PAGEABLE_STREAM; i++)
			stream_destroy(&world->streams[number][i].stream);
		memory_free(world->streams[number]);
	}
}
