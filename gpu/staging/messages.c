/* Stages a message. It is posted at once, which keeps its place in the order, as a span that goes
 * round and round the stages. Its pace lets it move only as far as they are ready. */
#include "coll/backend.h"
#include "gpu/recognise.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"

#include "coll/op/check.h"
#include "net/p2p/match.h"

struct relay {
	struct pipeline pipeline;
	struct pace pace;
	struct span buffer;
	struct message message;
	size_t chunk_bytes;
	size_t opened, released; /* chunks */
	bool finished;
};

static struct span chunk_in(const struct relay *relay, size_t chunk, size_t end)
{
	size_t from = chunk * relay->chunk_bytes;

	return span_slice(relay->buffer, from, MIN(relay->chunk_bytes, end - from));
}

static void load(struct pipeline *pipeline, size_t chunk)
{
	const struct relay *relay = OWNER(pipeline, struct relay, pipeline);

	copy_load(pipeline->work, pipeline_memory(pipeline, chunk),
		  chunk_in(relay, chunk, relay->buffer.size));
}

/* A message may be shorter than its receive. */
static void store(struct pipeline *pipeline, size_t chunk)
{
	const struct relay *relay = OWNER(pipeline, struct relay, pipeline);

	copy_store(pipeline->work, chunk_in(relay, chunk, relay->pace.moved),
		   pipeline_memory(pipeline, chunk));
}

/* A receive that has failed gives its message back, and the first chunks of that are on the device.
 */
static void restore(struct pipeline *pipeline)
{
	struct relay *relay = OWNER(pipeline, struct relay, pipeline);
	char *to = match_to_restore(&relay->pace);
	size_t stored = MIN(relay->pace.consumed, relay->pace.moved);
	bool intact = true;

	if (!to)
		return;
	for (size_t chunk = 0; intact && chunk * relay->chunk_bytes < stored; chunk++) {
		struct span from = chunk_in(relay, chunk, stored);

		intact = copy_back(pipeline->work, pipeline_memory(pipeline, 0), from);
		memcpy(to + chunk * relay->chunk_bytes, pipeline_memory(pipeline, 0), from.size);
	}
	match_restored(&relay->pace, &relay->message, intact);
}

static size_t limit_of(struct relay *relay)
{
	struct pipeline *pipeline = &relay->pipeline;

	while (relay->opened < pipeline->chunks && pipeline_ready(pipeline, relay->opened))
		relay->opened++;
	return MIN(relay->opened * relay->chunk_bytes, relay->buffer.size);
}

static void advance(struct task *task)
{
	struct relay *relay = OWNER(task, struct relay, pace.waiter.task);
	struct op *op = relay->pipeline.work->op;
	bool whole = !relay->pace.waiter.pending;
	size_t passed =
		(relay->pace.moved + (whole ? relay->chunk_bytes - 1 : 0)) / relay->chunk_bytes;

	if (relay->finished || call_failed(&op->call))
		return;
	while (relay->released < passed)
		pipeline_release(&relay->pipeline, relay->released++);
	relay->pace.consumed = relay->released * relay->chunk_bytes;
	relay->finished = whole;
	if (!whole && !call_failed(&op->call))
		pace_raise(&relay->pace, limit_of(relay));
	if (whole && --op->lane.waiter.pending == 0)
		op_yield(op);
}

static bool wind_round_stages(struct relay *relay, struct op *op, struct span *span)
{
	if (!layout_begin(op, span, relay->pipeline.chunks))
		return false;
	for (size_t chunk = 0; chunk < relay->pipeline.chunks; chunk++)
		layout_add(span, pipeline_memory(&relay->pipeline, chunk),
			   chunk_in(relay, chunk, relay->buffer.size).size);
	return true;
}

static void post(struct device_op *work, struct message message)
{
	struct op *op = work->op;
	struct relay *relay = op_alloc(op, 1, sizeof(*relay));
	bool sends = message.signature.kind == TUTTI_KIND_SEND;
	size_t bytes = pipeline_chunk_bytes(message.data.size);

	if (!relay)
		return;
	*relay = (struct relay){.pipeline = {.chunks = (message.data.size - 1) / bytes + 1,
					     .load = sends ? load : NULL,
					     .store = sends ? NULL : store,
					     .on_free = restore,
					     .client = &relay->pace.waiter.task},
				.buffer = message.data,
				.message = message,
				.chunk_bytes = bytes};
	task_init(&relay->pace.waiter.task, advance);
	if (!pipeline_start(&relay->pipeline, work, MIN(bytes, message.data.size)) ||
	    !wind_round_stages(relay, op, &message.data))
		return;
	message.waiter = &relay->pace.waiter;
	relay->pace.limit = limit_of(relay);
	op->lane.waiter.pending++;
	if (sends)
		transfer_send_paced(&message, &relay->pace);
	else
		transfer_receive_tagged(&message, &relay->pace);
	advance(&relay->pace.waiter.task);
}

bool backend_post(struct op *op, const struct message *message)
{
	struct error error;
	int device = TUTTI_NO_DEVICE;

	if (message->data.size && !recognise(message->data.data, &device, &error))
		device_op_fail(op->device, &error);
	if (call_failed(&op->call))
		return true;
	if (device != TUTTI_NO_DEVICE)
		post(op->device, *message);
	return device != TUTTI_NO_DEVICE;
}
