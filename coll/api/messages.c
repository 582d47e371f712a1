/* Send, recv and batches of them. A single message is a batch of one. */
#include "coll/api/messages.h"

#include "coll/api/dynamic.h"
#include "coll/api/layout.h"
#include "coll/backend.h"
#include "coll/op/check.h"
#include "coll/run/fast_message.h"
#include "coll/run/fast_path.h"

struct strided_request {
	struct batch_request batch;
	const tutti_layout *layout;
};

static void post(struct op *op, const tutti_message *given)
{
	size_t bytes = given->count * tutti_type_size(given->type);
	struct message message = {
		.call = &op->call,
		.waiter = &op->chunk.waiter,
		.data = op->message ? op->out.all : span_of(given->buffer, bytes),
		.key = given->tag,
		.rank = given->peer,
		.alone = op->future.kind == TUTTI_KIND_RECV && !op->device,
		.streams = bytes >= op->group->world->cache_share,
		.signature = {.count = given->count, .kind = given->kind, .type = given->type},
	};

	if (UNLIKELY(((const struct batch *)op->state)->allocates)) {
		message.signature.count = BUFFER_BYTES_MAX / tutti_type_size(given->type);
		message.allocates = true;
		message.storage = &op->result;
		message.alone = false;
	}
	if (op->device && op_backend(op)->post(op, &message))
		return;
	if (given->kind == TUTTI_KIND_SEND)
		transfer_send(&message);
	else
		transfer_receive_tagged(&message, NULL);
}

static co_result exchange(struct op *op)
{
	const struct batch *batch = op->state;
	struct chunk *chunk = &op->chunk;

	CO_BEGIN(chunk->co);
	for (size_t i = 0; i < batch->n; i++)
		post(op, &batch->messages[i]);
	CO_AWAIT(chunk->co, chunk->waiter.pending == 0);
	if (op->future.kind == TUTTI_KIND_RECV && !call_failed(&op->call)) {
		op->future.source = batch->n ? op->call.source : TUTTI_NULL_PEER;
		op->future.count = batch->n ? op->call.count : 0;
	}
	CO_END(chunk->co);
}

/* Names a field of messages[index] in a batch, and else the argument itself. */
static struct argument field(const struct op *op, size_t index, const char *dotted)
{
	return op->future.kind == TUTTI_KIND_BATCH ? (struct argument){"messages", dotted, index}
						   : (struct argument){.name = dotted + 1};
}

static bool check_message(struct op *op, const tutti_message *message, size_t index)
{
	struct argument kind = field(op, index, ".kind"), type = field(op, index, ".type");
	struct argument peer = field(op, index, ".peer"), count = field(op, index, ".count");
	struct argument buffer = field(op, index, ".buffer");
	bool receives = message->kind == TUTTI_KIND_RECV;
	size_t bytes;

	if (!receives && message->kind != TUTTI_KIND_SEND)
		return refuse_argument(kind, "must be TUTTI_KIND_SEND or TUTTI_KIND_RECV");
	if (!check_type(&op->plan, message->type))
		return refuse_argument(type, "is %d, which is no built-in tutti_type",
				       (int)message->type);
	op->drains |= !receives;
	if (message->peer == TUTTI_NULL_PEER)
		return check_count(op, count, message->count, 1, &bytes);
	if (receives && message->peer == TUTTI_NO_RANK)
		return refuse_argument(peer, "is TUTTI_NO_RANK; if the program passes "
					     "TUTTI_ANY_SOURCE, compile it again");
	if ((unsigned)message->peer >= (unsigned)op->group->size &&
	    !(receives && message->peer == TUTTI_ANY_SOURCE))
		return refuse_argument(peer, "is %d, and the group has ranks 0 to %d",
				       message->peer, op->group->size - 1);
	if (!check_count(op, count, message->count, 1, &bytes) ||
	    !check_buffer(op, buffer, message->buffer, bytes))
		return false;
	if (op->ranges)
		ranges_add(op, "messages", span_of(message->buffer, bytes), receives);
	else
		op->out = blocks_even(span_of(message->buffer, bytes), bytes);
	return true;
}

static bool describe_batch(struct op *op, const struct request *request)
{
	const struct batch_request *given = (const struct batch_request *)request;
	bool many = request->kind == TUTTI_KIND_BATCH;

	if (many && (!check_entries("messages", given->messages, given->n, 0, ENTRIES_MAX) ||
		     !ranges_begin(op, given->n)))
		return false;

	struct batch *batch = op_alloc(op, 1, sizeof(*batch) + given->n * sizeof(tutti_message));
	if (!batch)
		return false;
	batch->n = 0;
	op->drains = false;
	for (size_t i = 0; i < given->n; i++) {
		tutti_message *message = &batch->messages[batch->n];

		*message = given->messages[i];
		if (!check_message(op, message, i))
			return false;
		batch->n += message->peer != TUTTI_NULL_PEER;
	}
	op->message = many ? NULL : batch->messages;
	batch->allocates = false;
	op->state = batch;
	op->script = exchange;
	return !many || check_ranges(op);
}

/* Describes a message of no elements, and then gives it those of the layout. */
static bool describe_strided(struct op *op, const struct request *request)
{
	const tutti_layout *layout = ((const struct strided_request *)request)->layout;

	if (!describe_batch(op, request))
		return false;

	struct batch *batch = op->state;
	tutti_message *message = batch->messages;
	if (!check_layout(op, layout, &message->count))
		return false;
	if (!batch->n || !message->count)
		return true;

	struct span span;
	if (!span_of_layout(op, message->buffer, layout, &span))
		return false;
	op->out = blocks_even(span, span.size);
	return true;
}

static inline tutti_future *single(tutti_group *group, const tutti_message message,
				   const tutti_options *options)
{
	if (UNLIKELY(!group))
		return future_constant(FAILURE_NULL_GROUP);

	tutti_runtime *runtime = group->runtime;
	bool devices = needs_backend(group, message.buffer, message.buffer, options);
	runtime_lock(runtime);

	tutti_future *future =
		message.kind == TUTTI_KIND_SEND
			? fast_send(group, &message, options, devices)
			: fast_recv(group, &message, options, describe_batch, devices);
	if (!future) {
		struct batch_request batch = {{.kind = message.kind,
					       .local = true,
					       .describe = describe_batch,
					       .options = options},
					      &message,
					      1};

		future = op_submit_locked(group, &batch.request, devices, 0);
	}
	runtime_leave(runtime);
	return future;
}

HOT tutti_future *tutti_send(tutti_group *group, const void *buffer, size_t count, tutti_type type,
			     int peer, uint64_t tag, const tutti_options *options)
{
	return single(group,
		      (tutti_message){TUTTI_KIND_SEND, (void *)buffer, count, type, peer, tag},
		      options);
}

HOT tutti_future *tutti_recv(tutti_group *group, void *buffer, size_t count, tutti_type type,
			     int peer, uint64_t tag, const tutti_options *options)
{
	return single(group, (tutti_message){TUTTI_KIND_RECV, buffer, count, type, peer, tag},
		      options);
}

static tutti_future *strided(tutti_group *group, const tutti_message message,
			     const tutti_layout *layout, const tutti_options *options)
{
	struct strided_request call = {{{.kind = message.kind,
					 .local = true,
					 .describe = describe_strided,
					 .options = options},
					&message,
					1},
				       layout};

	return op_submit(group, &call.batch.request);
}

tutti_future *tutti_send_strided(tutti_group *group, const void *buffer, const tutti_layout *layout,
				 tutti_type type, int peer, uint64_t tag,
				 const tutti_options *options)
{
	return strided(group, (tutti_message){TUTTI_KIND_SEND, (void *)buffer, 0, type, peer, tag},
		       layout, options);
}

tutti_future *tutti_recv_strided(tutti_group *group, void *buffer, const tutti_layout *layout,
				 tutti_type type, int peer, uint64_t tag,
				 const tutti_options *options)
{
	return strided(group, (tutti_message){TUTTI_KIND_RECV, buffer, 0, type, peer, tag}, layout,
		       options);
}

static bool describe_dynamic(struct op *op, const struct request *request)
{
	if (!describe_batch(op, request))
		return false;
	((struct batch *)op->state)->allocates = true;
	return true;
}

tutti_future *tutti_recv_dynamic(tutti_group *group, tutti_type type, int peer, uint64_t tag,
				 const tutti_options *options)
{
	struct batch_request batch = {{.kind = TUTTI_KIND_RECV,
				       .local = true,
				       .describe = describe_dynamic,
				       .options = options},
				      &(tutti_message){TUTTI_KIND_RECV, NULL, 0, type, peer, tag},
				      1};

	return op_submit(group, &batch.request);
}

const void *tutti_future_message(const tutti_future *future)
{
	return op_of(future) ? result_of(future, TUTTI_KIND_RECV) : NULL;
}

tutti_future *tutti_batch(tutti_group *group, const tutti_message *messages, size_t n,
			  const tutti_options *options)
{
	struct batch_request batch = {{.kind = TUTTI_KIND_BATCH,
				       .local = !group || group->backend != TUTTI_BACKEND_NCCL,
				       .describe = describe_batch,
				       .options = options},
				      messages,
				      n};

	return op_submit(group, &batch.request);
}
