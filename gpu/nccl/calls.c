/* Data that is not reduced is sent as bytes. */
#include "gpu/nccl/calls.h"

#include "coll/api/messages.h"
#include "gpu/kernels/kernels.h"
#include "gpu/nccl/faults.h"

const struct nccl_type nccl_types[TUTTI_BOOL + 1] = {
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

#define NCCL(communicator, call, ...) \
	communicator_check( \
		communicator, \
		nccl.call(__VA_ARGS__, (communicator)->handle, (communicator)->target.handle), \
		#call)

#define KEYS_ALIGNMENT 16 /* NCCL is faster with it */

/* An operation that reduces keys walks its buffers once for each of these. Any other only calls. */
enum pass {
	PASS_MEASURE,
	PASS_ENCODE,
	PASS_CALL,
	PASS_DECODE
};

struct walk {
	const struct translation *translation;
	const struct op *op;
	struct communicator *communicator;
	enum pass pass;
	size_t used; /* bytes of scratch memory */
};

/* One call that reduces. `out` is NULL on a rank that gets no result. */
struct reduction {
	tutti_kind kind;
	char *in, *out;
	size_t count; /* of the result */
	int root;
};

bool reduces_keys(const struct op *op)
{
	return shapes[op->future.kind].reduces && nccl_types[op->plan.type].is_float &&
	       (op->plan.reduction == TUTTI_MIN || op->plan.reduction == TUTTI_MAX) &&
	       op->group->size > 1;
}

/* On one rank every reduction is a copy. */
static ncclRedOp_t reduction_of(const struct op *op)
{
	bool copies = op->group->size == 1 && nccl_has_fault(FAULT_SHORT_AVERAGE);

	return copies ? ncclSum : reductions[op->plan.reduction];
}

static void call_reduction(const struct walk *walk, struct reduction call, ncclDataType_t type)
{
	ncclRedOp_t op = reduction_of(walk->op);

	if (call.kind == TUTTI_KIND_ALLREDUCE)
		NCCL(walk->communicator, ncclAllReduce, call.in, call.out, call.count, type, op);
	else if (call.kind == TUTTI_KIND_REDUCE_SCATTER)
		NCCL(walk->communicator, ncclReduceScatter, call.in, call.out, call.count, type,
		     op);
	else /* NCCL may check the output pointer on every rank */
		NCCL(walk->communicator, ncclReduce, call.in, call.out ? call.out : call.in,
		     call.count, type, op, call.root);
}

static void convert(const struct walk *walk, enum device_kernel kernel, void *out, const void *in,
		    size_t count)
{
	struct communicator *communicator = walk->communicator;
	struct element element = element_of(walk->op->plan.type, walk->op->plan.reduction);

	if (communicator->failure.status == TUTTI_OK)
		kernel_launch(kernel, (struct kernel_arguments){count, element, out, {in}, 1},
			      communicator->target, &communicator->failure);
}

static void reduce_keys(struct walk *walk, struct reduction call)
{
	const tutti_group *group = walk->op->group;
	bool scatters = call.kind == TUTTI_KIND_REDUCE_SCATTER;
	size_t width = KEY_WIDTH(walk->op->plan.element);
	size_t inputs = call.count * (size_t)(scatters ? group->size : 1);
	CUdeviceptr address = walk->communicator->scratch + walk->used;
	char *keys = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */

	walk->used += (inputs * width + KEYS_ALIGNMENT - 1) / KEYS_ALIGNMENT * KEYS_ALIGNMENT;
	if (walk->pass == PASS_MEASURE)
		return;

	char *result = keys + (scatters ? (size_t)group->rank * call.count * width : 0);
	if (walk->pass == PASS_ENCODE)
		convert(walk, KERNEL_ENCODE, keys, call.in, inputs);
	else if (walk->pass == PASS_CALL)
		call_reduction(walk,
			       (struct reduction){call.kind, keys, result, call.count, call.root},
			       width == 8 ? ncclUint64 : ncclUint32);
	else if (call.out)
		convert(walk, KERNEL_DECODE, call.out, result, call.count);
}

/* `in` is one block of the input. */
static void enqueue_reduction(struct walk *walk, tutti_kind kind, struct span in, void *out,
			      int root)
{
	struct reduction call = {kind, in.data, out, in.size / walk->op->plan.element, root};

	if (call.count && reduces_keys(walk->op))
		reduce_keys(walk, call);
	else if (call.count)
		call_reduction(walk, call, nccl_types[walk->op->plan.type].type);
}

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

static void enqueue_blocks(struct walk *walk)
{
	const struct op *op = walk->op;
	bool gathers = op->future.kind == TUTTI_KIND_ALLGATHER;
	char *own = plain_block(gathers ? &op->in : &op->out, 0).data;

	for (int root = 0; root < op->group->size; root++) {
		struct span data = plain_block(gathers ? &op->out : &op->in, root);
		bool is_root = root == op->group->rank;

		if (!gathers)
			enqueue_reduction(walk, TUTTI_KIND_REDUCE, data, is_root ? own : NULL,
					  root);
		else if (data.size)
			NCCL(walk->communicator, ncclBroadcast, is_root ? own : data.data,
			     data.data, data.size, ncclUint8, root);
	}
}

/* Makes one call for each buffer of a coalesced operation. On the side with a block for each rank,
 * block 0 gives the start of each buffer. */
static void enqueue_parts(struct walk *walk)
{
	const struct op *op = walk->op;
	struct span ins = block(&op->in, 0), outs = block(&op->out, 0);

	while (ins.size) {
		struct span in = span_run(ins), out = span_run(outs);

		if (op->future.kind == TUTTI_KIND_ALLGATHER)
			NCCL(walk->communicator, ncclAllGather, in.data, out.data, in.size,
			     ncclUint8);
		else
			enqueue_reduction(walk, op->future.kind, in, out.data, 0);
		ins = span_after(ins, in.size);
		outs = span_after(outs, in.size);
	}
}

static void walk_buffers(struct walk *walk, enum pass pass)
{
	const struct op *op = walk->op;
	struct span out = op->out.all;
	bool is_root = op->group->rank == op->plan.root;

	walk->pass = pass;
	walk->used = 0;
	switch (op->future.kind) {
	case TUTTI_KIND_BATCH:
		enqueue_batch(walk->translation, op->state, walk->communicator);
		break;
	case TUTTI_KIND_BROADCAST:
		if (op->group->device->pair_device) /* NCCL must not write a send's buffer */
			enqueue_message(walk->communicator, is_root, out, !op->group->rank);
		else if (out.size)
			NCCL(walk->communicator, ncclBroadcast, out.data, out.data, out.size,
			     ncclUint8, op->plan.root);
		break;
	case TUTTI_KIND_REDUCE:
		enqueue_reduction(walk, TUTTI_KIND_REDUCE, op->in.all, is_root ? out.data : NULL,
				  op->plan.root);
		break;
	case TUTTI_KIND_GATHER:
	case TUTTI_KIND_SCATTER:
	case TUTTI_KIND_ALLTOALL:
		enqueue_pairs(op, walk->communicator);
		break;
	default:
		(walk->translation->by_block ? enqueue_blocks : enqueue_parts)(walk);
	}
}

static bool encode(struct walk *walk)
{
	struct communicator *communicator = walk->communicator;

	walk_buffers(walk, PASS_MEASURE);
	if (walk->used && CUDA(&communicator->failure, cuMemAllocAsync, &communicator->scratch,
			       walk->used, communicator->target.handle))
		walk_buffers(walk, PASS_ENCODE);
	return communicator->failure.status == TUTTI_OK;
}

static bool decode(struct walk *walk)
{
	struct communicator *communicator = walk->communicator;

	walk_buffers(walk, PASS_DECODE);
	if (CUDA(&communicator->failure, cuMemFreeAsync, communicator->scratch,
		 communicator->target.handle))
		communicator->scratch = 0;
	return communicator->failure.status == TUTTI_OK;
}

bool translation_enqueue(const struct translation *translation, const struct op *op,
			 struct communicator *communicator)
{
	struct walk walk = {translation, op, .communicator = communicator};

	if ((reduces_keys(op) && !encode(&walk)) ||
	    !communicator_check(communicator, nccl.ncclGroupStart(), "ncclGroupStart"))
		return false;
	walk_buffers(&walk, PASS_CALL);
	communicator_check(communicator, nccl.ncclGroupEnd(), "ncclGroupEnd");
	return communicator_settle(communicator) && (!communicator->scratch || decode(&walk));
}
