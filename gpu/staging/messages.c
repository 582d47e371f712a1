/* Stages a point-to-point message. The message is posted at once, to keep its place in the matching
 * order, with a buffer whose slabs cycle through the pipeline's stages. Its `pace` stops the
 * transfer from running ahead of the stages that are ready. A large message first tries to bypass
 * the host. */
#include "gpu/bypass/bypass.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"
#include "gpu/staging/staging.h"

#include "coll/op/check.h"
#include "net/p2p/match.h"

struct staged_message {
	struct pipeline pipeline;
	struct pace pace;
	struct message message;
	struct bypass bypass;
	size_t opened, released; /* slabs */
	bool finished;
	size_t restored, reading; /* bytes that `restore` has copied back, and is copying */
};

/* A message may be shorter than its receive. */
static void store(struct pipeline *pipeline, size_t slab)
{
	const struct staged_message *staged = OWNER(pipeline, struct staged_message, pipeline);
	struct span filled = span_slice(pipeline->buffer, 0, staged->pace.moved);

	copy_enqueue(pipeline->work, STORE, pipeline_part(pipeline, filled, slab),
		     pipeline_memory(pipeline, slab));
}

/* A failed receive must leave its message for another receive. The slabs that were already stored
 * exist only on the device, so they are copied back, one in each call. */
static void restore(struct pipeline *pipeline)
{
	struct staged_message *staged = OWNER(pipeline, struct staged_message, pipeline);
	struct span stored =
		span_slice(pipeline->buffer, 0, MIN(staged->pace.consumed, staged->pace.moved));
	char *to = match_to_restore(&staged->pace);
	struct device_op *work = pipeline->work;

	if (!to)
		return;
	if (staged->reading && !work->lost_copy)
		memcpy(to + staged->restored, pipeline_memory(pipeline, 0), staged->reading);
	staged->restored += staged->reading;
	staged->reading = MIN(pipeline->slab_bytes, stored.size - staged->restored);
	if (staged->reading && !work->lost_copy) {
		copy_enqueue(work, LOAD, span_slice(stored, staged->restored, staged->reading),
			     pipeline_memory(pipeline, 0));
		stage_fence(&pipeline->stages[0]);
	}
	if (!staged->reading || work->lost_copy)
		match_restored(&staged->pace, &staged->message, !stored.size || !work->lost_copy);
}

static size_t limit_of(struct staged_message *staged)
{
	struct pipeline *pipeline = &staged->pipeline;

	while (staged->opened < pipeline->slabs && pipeline_ready(pipeline, staged->opened))
		staged->opened++;
	return MIN(staged->opened * pipeline->slab_bytes, pipeline->buffer.size);
}

static void advance(struct task *task)
{
	struct staged_message *staged = OWNER(task, struct staged_message, pace.waiter.task);
	struct op *op = staged->pipeline.work->op;

	if (staged->finished || call_failed(&op->call))
		return;
	bypass_advance(&staged->bypass);
	if (staged->pipeline.paused && staged->pace.bypass == BYPASS_NONE)
		pipeline_resume(&staged->pipeline);
	if (!staged->bypass.sends && bypass_is_busy(&staged->bypass))
		return; /* no store may race with a broadcast that is being aborted */

	bool whole = !staged->pace.waiter.pending;
	size_t bytes = staged->pipeline.slab_bytes;
	size_t passed = (staged->pace.moved + (whole ? bytes - 1 : 0)) / bytes;
	if (staged->pace.bypass == BYPASS_DONE)
		staged->released = passed;
	while (staged->released < passed)
		pipeline_release(&staged->pipeline, staged->released++);
	staged->pace.consumed = staged->released * bytes;
	staged->finished = whole;
	if (!whole && !call_failed(&op->call))
		pace_raise(&staged->pace, limit_of(staged));
	if (whole && --op->chunk.waiter.pending == 0)
		op_yield(op);
}

static void stop(struct pipeline *pipeline)
{
	bypass_stop(&OWNER(pipeline, struct staged_message, pipeline)->bypass);
}

static bool map_onto_stages(const struct pipeline *pipeline, struct span *span)
{
	if (!layout_begin(pipeline->work->op, span, pipeline->slabs))
		return false;
	for (size_t slab = 0; slab < pipeline->slabs; slab++)
		layout_add(span, pipeline_memory(pipeline, slab),
			   pipeline_part(pipeline, pipeline->buffer, slab).size);
	return true;
}

static void post(struct device_op *work, struct message message)
{
	struct op *op = work->op;
	struct staged_message *staged = op_alloc(op, 1, sizeof(*staged));
	bool sends = message.signature.kind == TUTTI_KIND_SEND;

	if (!staged)
		return;
	*staged = (struct staged_message){.pipeline = {.store = sends ? NULL : store,
						       .salvage = sends ? NULL : restore,
						       .stop = stop,
						       .client = &staged->pace.waiter.task},
					  .message = message};
	task_init(&staged->pace.waiter.task, advance);
	bypass_init(&staged->bypass, work, &staged->pace, &message);
	staged->pipeline.paused = sends && staged->pace.bypass;
	if (!pipeline_start_buffer(&staged->pipeline, work, message.data) ||
	    !map_onto_stages(&staged->pipeline, &message.data))
		return;
	message.waiter = &staged->pace.waiter;
	staged->pace.limit = limit_of(staged);
	op->chunk.waiter.pending++;
	if (sends)
		transfer_send_paced(&message, &staged->pace);
	else
		transfer_receive_tagged(&message, &staged->pace);
	advance(&staged->pace.waiter.task);
}

bool staging_post(struct op *op, const struct message *message)
{
	int device = message->data.size ? device_op_locate(op->device, span_run(message->data).data)
					: TUTTI_NO_DEVICE;

	if (call_failed(&op->call))
		return true;
	if (device != TUTTI_NO_DEVICE)
		post(op->device, *message);
	return device != TUTTI_NO_DEVICE;
}
