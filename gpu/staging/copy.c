/* Each operation borrows one stream for each device and direction. So loads overlap with stores,
 * and an operation that waits for the user's kernels does not delay other operations. */
#include "gpu/staging/copy.h"

#include "gpu/cuda/pointers.h"

#include <errno.h>

#define COPY_STREAMS 128 /* on a device: two for each of 64 operations */

struct pooled_stream {
	struct stream stream;
	unsigned users;
};

struct copy_stream {
	struct copy_stream *next;
	enum direction direction;
	struct pooled_stream *pooled;
	bool unfenced;
};

/* Returns the first of the device's streams with the fewest users, and creates it at first use. */
static struct pooled_stream *borrow(struct device_world *world, int number, struct error *error)
{
	if (!world->streams[number] &&
	    !(world->streams[number] = memory_zalloc(COPY_STREAMS, sizeof(struct pooled_stream)))) {
		error_system(error, ENOMEM, "cannot create a stream");
		return NULL;
	}

	struct pooled_stream *pool = world->streams[number], *best = pool;
	for (int i = 1; i < COPY_STREAMS && best->users; i++)
		if (pool[i].users < best->users)
			best = &pool[i];
	if (!best->stream.handle &&
	    !stream_create(&best->stream, device_find(number, error), error))
		return NULL;
	return best;
}

static struct copy_stream *stream_for(struct device_op *work, int number, enum direction direction)
{
	struct copy_stream *copy_stream;
	struct error error;

	for (copy_stream = work->copy_streams; copy_stream; copy_stream = copy_stream->next)
		if (copy_stream->direction == direction &&
		    copy_stream->pooled->stream.device->number == number)
			return copy_stream;

	struct pooled_stream *pooled = borrow(work->world, number, &error);
	if (!pooled)
		device_op_fail(work, &error);
	if (!pooled || !(copy_stream = op_alloc(work->op, 1, sizeof(*copy_stream))))
		return NULL;
	*copy_stream = (struct copy_stream){work->copy_streams, direction, .pooled = pooled};
	work->copy_streams = copy_stream;
	pooled->users++;
	return device_op_wait_ready(work, pooled->stream) ? copy_stream : NULL;
}

static bool copy_run(struct device_op *work, enum direction direction, struct span run,
		     char *pinned, struct error *error)
{
	char *to = direction == LOAD ? pinned : run.data;
	const char *from = direction == LOAD ? run.data : pinned;
	int number = work->only ? work->only->number : TUTTI_NO_DEVICE;

	if (!work->only && !pointer_device(run.data, &number, error))
		return false;
	if (number == TUTTI_NO_DEVICE) {
		memcpy(to, from, run.size);
		return true;
	}
	if (number >= DEVICES_MAX || !(work->devices >> number & 1)) {
		error_set(error, TUTTI_INVALID, "a buffer runs on into another device's memory");
		return false;
	}

	struct copy_stream *copy_stream = stream_for(work, number, direction);
	if (!copy_stream)
		return true; /* stream_for has already failed the operation */
	copy_stream->unfenced = true;
	return CUDA_ON(copy_stream->pooled->stream.device, error, cuMemcpyAsync, (uintptr_t)to,
		       (uintptr_t)from, run.size, copy_stream->pooled->stream.handle);
}

void copy_enqueue(struct device_op *work, enum direction direction, struct span buffer,
		  char *pinned)
{
	struct error error;

	while (buffer.size && !call_failed(&work->op->call)) {
		struct span run = span_run(buffer);

		if (!copy_run(work, direction, run, pinned, &error))
			device_op_fail(work, &error);
		buffer = span_after(buffer, run.size);
		pinned += run.size;
	}
}

bool copy_back(struct device_op *work, char *pinned, struct span buffer)
{
	int number = TUTTI_NO_DEVICE;

	if (work->failed_here || !pointer_device(span_run(buffer).data, &number, NULL))
		return false;

	struct stream stream = stream_for(work, number, STORE)->pooled->stream;
	for (struct span run; buffer.size; buffer = span_after(buffer, run.size)) {
		run = span_run(buffer);
		if (!CUDA_ON(stream.device, NULL, cuMemcpyAsync, (uintptr_t)pinned,
			     (uintptr_t)run.data, run.size, stream.handle))
			return false;
		pinned += run.size;
	}
	return stream_synchronize(stream, NULL);
}

void copies_fence(struct device_op *work, struct waiter *waiter)
{
	for (struct copy_stream *at = work->copy_streams; at; at = at->next) {
		if (at->unfenced)
			device_op_fence(work, at->pooled->stream, waiter);
		at->unfenced = false;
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
		for (int i = 0; world->streams[number] && i < COPY_STREAMS; i++)
			stream_destroy(&world->streams[number][i].stream);
		memory_free(world->streams[number]);
	}
}
