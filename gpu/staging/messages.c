/* Stages a point-to-point message. The message is posted at once, to keep its place in the matching
 * order, with a buffer whose chunks cycle through the pipeline's stages. Its `pace` stops the
 * transfer from running ahead of the stages that are ready. */
#include "gpu/cuda/pointers.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"
#include "gpu/staging/staging.h"

#include "coll/op/check.h"
#include "net/p2p/match.h"

struct staged_message {
	struct pipeline pipeline;
	struct pace pace;
	struct span buffer;
	struct message message;
	size_t chunk_bytes;
	size_t opened, released; /* chunks */
	bool finished;
};

static struct span chunk_in(const struct staged_message *staged, size_t chunk, size_t end)
{
	size_t from = chunk * staged->chunk_bytes;

	return span_slice(staged->buffer, from, MIN(staged->chunk_bytes, end - from));
}

static void load(struct pipeline *pipeline, size_t chunk)
{
	const struct staged_message *staged = OWNER(pipeline, struct staged_message, pipeline);

	copy_load(pipeline->work, pipeline_memory(pipeline, chunk),
		  chunk_in(staged, chunk, staged->buffer.size));
}

/* A message may be shorter than its receive. */
static void store(struct pipeline *pipeline, size_t chunk)
{
	const struct staged_message *staged = OWNER(pipeline, struct staged_message, pipeline);

	copy_store(pipeline->work, chunk_in(staged, chunk, staged->pace.moved),
		   pipeline_memory(pipeline, chunk));
}

/* A failed receive must leave its message for another receive. The chunks that were already stored
 * exist only on the device, so they are copied back. */
static void restore(struct pipeline *pipeline)
{
	struct staged_message *staged = OWNER(pipeline, struct staged_message, pipeline);
	char *to = match_to_restore(&staged->pace);
	size_t stored = MIN(staged->pace.consumed, staged->pace.moved);
	bool intact = true;

	if (!to)
		return;
	for (size_t chunk = 0; intact && chunk * staged->chunk_bytes < stored; chunk++) {
		struct span from = chunk_in(staged, chunk, stored);

		intact = copy_back(pipeline->work, pipeline_memory(pipeline, 0), from);
		memcpy(to + chunk * staged->chunk_bytes, pipeline_memory(pipeline, 0), from.size);
	}
	match_restored(&staged->pace, &staged->message, intact);
}

static size_t limit_of(struct staged_message *staged)
{
	struct pipeline *pipeline = &staged->pipeline;

	while (staged->opened < pipeline->chunks && pipeline_ready(pipeline, staged->opened))
		staged->opened++;
	return MIN(staged->opened * staged->chunk_bytes, staged->buffer.size);
}

static void advance(struct task *task)
{
	struct staged_message *staged = OWNER(task, struct staged_message, pace.waiter.task);
	struct op *op = staged->pipeline.work->op;
	bool whole = !staged->pace.waiter.pending;
	size_t passed =
		(staged->pace.moved + (whole ? staged->chunk_bytes - 1 : 0)) / staged->chunk_bytes;

	if (staged->finished || call_failed(&op->call))
		return;
	while (staged->released < passed)
		pipeline_release(&staged->pipeline, staged->released++);
	staged->pace.consumed = staged->released * staged->chunk_bytes;
	staged->finished = whole;
	if (!whole && !call_failed(&op->call))
		pace_raise(&staged->pace, limit_of(staged));
	if (whole && --op->lane.waiter.pending == 0)
		op_yield(op);
}

static bool map_onto_stages(struct staged_message *staged, struct op *op, struct span *span)
{
	if (!layout_begin(op, span, staged->pipeline.chunks))
		return false;
	for (size_t chunk = 0; chunk < staged->pipeline.chunks; chunk++)
		layout_add(span, pipeline_memory(&staged->pipeline, chunk),
			   chunk_in(staged, chunk, staged->buffer.size).size);
	return true;
}

static void post(struct device_op *work, struct message message)
{
	struct op *op = work->op;
	struct staged_message *staged = op_alloc(op, 1, sizeof(*staged));
	bool sends = message.signature.kind == TUTTI_KIND_SEND;
	size_t bytes = pipeline_chunk_bytes(message.data.size);

	if (!staged)
		return;
	*staged =
		(struct staged_message){.pipeline = {.chunks = (message.data.size - 1) / bytes + 1,
						     .load = sends ? load : NULL,
						     .store = sends ? NULL : store,
						     .on_free = restore,
						     .client = &staged->pace.waiter.task},
					.buffer = message.data,
					.message = message,
					.chunk_bytes = bytes};
	task_init(&staged->pace.waiter.task, advance);
	if (!pipeline_start(&staged->pipeline, work, MIN(bytes, message.data.size)) ||
	    !map_onto_stages(staged, op, &message.data))
		return;
	message.waiter = &staged->pace.waiter;
	staged->pace.limit = limit_of(staged);
	op->lane.waiter.pending++;
	if (sends)
		transfer_send_paced(&message, &staged->pace);
	else
		transfer_receive_tagged(&message, &staged->pace);
	advance(&staged->pace.waiter.task);
}

bool staging_post(struct op *op, const struct message *message)
{
	struct error error;
	int device = TUTTI_NO_DEVICE;

	if (message->data.size && !pointer_device(message->data.data, &device, &error))
		device_op_fail(op->device, &error);
	if (call_failed(&op->call))
		return true;
	if (device != TUTTI_NO_DEVICE)
		post(op->device, *message);
	return device != TUTTI_NO_DEVICE;
}
