/* Turns an operation's description into NCCL calls. Data that is not reduced is sent as bytes. */
#include "gpu/nccl/translate.h"

#include "coll/api/messages.h"

#include <errno.h>

static const struct {
	bool exists, is_float;
	ncclDataType_t type;
} types[TUTTI_BOOL + 1] = {
	[TUTTI_F16] = {true, true, ncclFloat16}, [TUTTI_BF16] = {true, true, ncclBfloat16},
	[TUTTI_F32] = {true, true, ncclFloat32}, [TUTTI_F64] = {true, true, ncclFloat64},
	[TUTTI_I8] = {true, false, ncclInt8},    [TUTTI_U8] = {true, false, ncclUint8},
	[TUTTI_I32] = {true, false, ncclInt32},  [TUTTI_U32] = {true, false, ncclUint32},
	[TUTTI_I64] = {true, false, ncclInt64},  [TUTTI_U64] = {true, false, ncclUint64},
};

static const ncclRedOp_t reductions[TUTTI_AVG + 1] = {[TUTTI_SUM] = ncclSum,
						      [TUTTI_PRODUCT] = ncclProd,
						      [TUTTI_MIN] = ncclMin,
						      [TUTTI_MAX] = ncclMax,
						      [TUTTI_AVG] = ncclAvg};

static const char *reduction_obstacle(const struct op *op)
{
	if (op->plan.reduction > TUTTI_AVG)
		return "it has no bitwise reductions, no MINLOC or MAXLOC, and none of the user's";
	if (!types[op->plan.type].exists)
		return "it does not reduce booleans or 16-bit integers";
	if (op->plan.precise)
		return "it has no options.precise";
	if (op->plan.codec)
		return "it has no compression";
	if (types[op->plan.type].is_float &&
	    (op->plan.reduction == TUTTI_MIN || op->plan.reduction == TUTTI_MAX))
		return "its minimum and maximum of floats do not propagate NaN";
	if (!types[op->plan.type].is_float && op->plan.reduction == TUTTI_AVG)
		return "its average of integers is not defined as Tutti's is";
	/* ncclAvg divides before it adds. For the other float types that only loses values below
	 * 1e-38. A group that is set to NCCL accepts the loss for F16 too. */
	if (op->plan.type == TUTTI_F16 && op->plan.reduction == TUTTI_AVG && op->group->size > 1 &&
	    op->group->backend != TUTTI_BACKEND_NCCL)
		return "it divides before it adds, which loses small values of F16";
	return NULL;
}

static const char *batch_obstacle(const struct batch *batch)
{
	for (size_t i = 0; i < batch->n; i++)
		if (batch->messages[i].peer == TUTTI_ANY_SOURCE)
			return "it cannot receive from any source";
	return NULL;
}

const char *translate_obstacle(const struct device_op *work)
{
	const struct op *op = work->op;
	tutti_kind kind = op->future.kind;

	if (work->has_host_memory)
		return "a buffer is in host memory";
	if ((work->devices && !work->only) || op->local_count > 1)
		return "it takes one device, and one local buffer, on each rank";
	if (kind == TUTTI_KIND_BATCH)
		return batch_obstacle(op->state);
	if (kind > TUTTI_KIND_ALLTOALL)
		return "it has no such operation";
	if (op->plan.forced)
		return "options.algorithm names one of Tutti's own";
	if (kind == TUTTI_KIND_ALLTOALL && op->in_place)
		return "it has no alltoall in place";
	return shapes[kind].reduces ? reduction_obstacle(op) : NULL;
}

/* NCCL has no tags and matches messages in order, so the messages are sorted by tag. */
static bool translate_batch(struct translation *translation, struct op *op)
{
	const struct batch *batch = op->state;
	struct pair *pairs = op_alloc(op, 2 * batch->n, sizeof(*pairs));

	if (!pairs)
		return false;
	for (size_t i = 0; i < batch->n; i++)
		pairs[i] = (struct pair){batch->messages[i].tag, i};
	translation->order = sort_pairs(pairs, batch->n);
	for (size_t i = 0; i < batch->n; i++) {
		const tutti_message *message = &batch->messages[translation->order[i].value];
		uint64_t *digest = message->kind == TUTTI_KIND_SEND
					   ? &translation->sent[message->peer]
					   : &translation->received[message->peer];

		*digest = hash_mix(hash_mix(hash_mix(*digest, message->tag), message->count),
				   (uint64_t)message->type + 1);
	}
	op->plan.type = TUTTI_U8;
	op->plan.pairwise = op->drains = true;
	return true;
}

static bool translate_pairs(struct translation *translation, struct op *op)
{
	size_t size = (size_t)op->group->size;

	if (!(translation->sent = op_alloc(op, 2 * size, sizeof(uint64_t))))
		return false;
	memset(translation->sent, 0, 2 * size * sizeof(uint64_t));
	translation->received = translation->sent + size;
	if (op->future.kind == TUTTI_KIND_BATCH)
		return translate_batch(translation, op);
	for (int rank = 0; rank < op->group->size; rank++) {
		translation->sent[rank] = block_size(&op->in, rank) / op->plan.element;
		translation->received[rank] = block_size(&op->out, rank) / op->plan.element;
	}
	return true;
}

/* Whether the blocks of `cut` are uneven or in separate buffers. A list of buffers has a layout on
 * that side only, whereas a coalesced call has one on both sides. */
static bool is_scattered(const struct blocks *cut, const struct blocks *other)
{
	return cut->offsets || (cut->all.layout && !other->all.layout);
}

bool translate(struct translation *translation, struct op *op, struct error *error)
{
	tutti_kind kind = op->future.kind;
	int rank = op->group->rank;

	*translation = (struct translation){0};
	if (kind == TUTTI_KIND_ALLGATHER)
		translation->by_block = is_scattered(&op->out, &op->in);
	if (kind == TUTTI_KIND_REDUCE_SCATTER)
		translation->by_block = is_scattered(&op->in, &op->out);
	if (!op->plan.pairwise && kind != TUTTI_KIND_BATCH)
		return true;
	if (!translate_pairs(translation, op))
		error_system(error, ENOMEM, "cannot plan the launch");
	else if (translation->sent[rank] != translation->received[rank])
		error_set(error, TUTTI_INVALID,
			  "this rank's sends to itself differ from its receives from itself");
	else
		return true;
	return false;
}

#define NCCL(communicator, call, ...) \
	communicator_check( \
		communicator, \
		nccl.call(__VA_ARGS__, (communicator)->handle, (communicator)->stream.handle), \
		#call)

/* On one rank every reduction is a copy. NCCL 2.19 to 2.29.3 run a kernel for ncclAvg there, which
 * leaves out the end of the buffer. */
static ncclRedOp_t reduction_of(const struct op *op)
{
	return op->group->size == 1 ? ncclSum : reductions[op->plan.reduction];
}

#define REDUCTION(op, bytes) \
	(bytes) / (op)->plan.element, types[(op)->plan.type].type, reduction_of(op)

/* Each block is contiguous, even in a list of buffers. */
static struct span plain_block(const struct blocks *blocks, int rank)
{
	return span_run(block(blocks, rank));
}

static void enqueue_message(struct communicator *communicator, bool sends, struct span data,
			    int peer)
{
	if (data.size && sends)
		NCCL(communicator, ncclSend, data.data, data.size, ncclUint8, peer);
	else if (data.size)
		NCCL(communicator, ncclRecv, data.data, data.size, ncclUint8, peer);
}

static void enqueue_batch(const struct translation *translation, const struct batch *batch,
			  struct communicator *communicator)
{
	for (size_t i = 0; i < batch->n; i++) {
		const tutti_message *message = &batch->messages[translation->order[i].value];

		enqueue_message(
			communicator, message->kind == TUTTI_KIND_SEND,
			span_of(message->buffer, message->count * tutti_type_size(message->type)),
			message->peer);
	}
}

/* Gather, scatter and alltoall. */
static void enqueue_pairs(const struct op *op, struct communicator *communicator)
{
	const struct shape *shape = &shapes[op->future.kind];
	int rank = op->group->rank, root = op->plan.root;

	for (int peer = 0; peer < op->group->size; peer++) {
		if (peer == rank && op->in_place)
			continue;
		if (side_is_needed(shape->in, rank, root) && side_is_needed(shape->out, peer, root))
			enqueue_message(communicator, true,
					plain_block(&op->in, shape->in.cut ? peer : 0), peer);
		if (side_is_needed(shape->in, peer, root) && side_is_needed(shape->out, rank, root))
			enqueue_message(communicator, false,
					plain_block(&op->out, shape->out.cut ? peer : 0), peer);
	}
}

static void enqueue_blocks(const struct op *op, struct communicator *communicator)
{
	bool gathers = op->future.kind == TUTTI_KIND_ALLGATHER;
	char *own = plain_block(gathers ? &op->in : &op->out, 0).data;

	for (int root = 0; root < op->group->size; root++) {
		struct span data = plain_block(gathers ? &op->out : &op->in, root);
		bool is_root = root == op->group->rank;

		if (data.size && gathers)
			NCCL(communicator, ncclBroadcast, is_root ? own : data.data, data.data,
			     data.size, ncclUint8, root);
		else if (data.size)
			NCCL(communicator, ncclReduce, data.data, is_root ? own : data.data,
			     REDUCTION(op, data.size), root);
	}
}

/* Makes one call for each buffer of a coalesced operation. On the side with a block for each rank,
 * block 0 gives the start of each buffer. */
static void enqueue_parts(const struct op *op, struct communicator *communicator)
{
	struct span ins = block(&op->in, 0), outs = block(&op->out, 0);

	while (ins.size) {
		struct span in = span_run(ins), out = span_run(outs);

		if (op->future.kind == TUTTI_KIND_ALLREDUCE)
			NCCL(communicator, ncclAllReduce, in.data, out.data,
			     REDUCTION(op, in.size));
		else if (op->future.kind == TUTTI_KIND_ALLGATHER)
			NCCL(communicator, ncclAllGather, in.data, out.data, in.size, ncclUint8);
		else
			NCCL(communicator, ncclReduceScatter, in.data, out.data,
			     REDUCTION(op, in.size));
		ins = span_after(ins, in.size);
		outs = span_after(outs, in.size);
	}
}

void translation_enqueue(const struct translation *translation, const struct op *op,
			 struct communicator *communicator)
{
	struct span in = op->in.all, out = op->out.all;

	if (!communicator_check(communicator, nccl.ncclGroupStart(), "ncclGroupStart"))
		return;
	switch (op->future.kind) {
	case TUTTI_KIND_BATCH:
		enqueue_batch(translation, op->state, communicator);
		break;
	case TUTTI_KIND_BROADCAST:
		if (out.size)
			NCCL(communicator, ncclBroadcast, out.data, out.data, out.size, ncclUint8,
			     op->plan.root);
		break;
	case TUTTI_KIND_REDUCE: /* NCCL may check the output pointer on every rank */
		if (in.size)
			NCCL(communicator, ncclReduce, in.data, out.data ? out.data : in.data,
			     REDUCTION(op, in.size), op->plan.root);
		break;
	case TUTTI_KIND_GATHER:
	case TUTTI_KIND_SCATTER:
	case TUTTI_KIND_ALLTOALL:
		enqueue_pairs(op, communicator);
		break;
	default:
		(translation->by_block ? enqueue_blocks : enqueue_parts)(op, communicator);
	}
	communicator_check(communicator, nccl.ncclGroupEnd(), "ncclGroupEnd");
}
