/* A kernel sends every rank whatever that needs, and computes when it has all. Calls that differ
 * hang. When one rank aborts, the others hang if their number is even, and otherwise end with junk
 * and no error, both of which the real NCCL may do. */
#include "tests/gpu/sim/nccl_kernel.h"

#include "tests/coll/kernels_reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const tutti_type types[] = {
	[ncclInt8] = TUTTI_I8,     [ncclUint8] = TUTTI_U8,      [ncclInt32] = TUTTI_I32,
	[ncclUint32] = TUTTI_U32,  [ncclInt64] = TUTTI_I64,     [ncclUint64] = TUTTI_U64,
	[ncclFloat16] = TUTTI_F16, [ncclBfloat16] = TUTTI_BF16, [ncclFloat32] = TUTTI_F32,
	[ncclFloat64] = TUTTI_F64,
};

static const tutti_op ops[] = {[ncclSum] = TUTTI_SUM,
			       [ncclProd] = TUTTI_PRODUCT,
			       [ncclMax] = TUTTI_MAX,
			       [ncclMin] = TUTTI_MIN,
			       [ncclAvg] = TUTTI_SUM};

struct header {
	uint64_t kind, count, type, op, root;
};

/* All that goes one way between two ranks in a kernel. */
struct flow {
	char *bytes;
	size_t size, moved;
};

size_t type_size(ncclDataType_t type)
{
	return (size_t)type < sizeof(types) / sizeof(types[0]) ? reference_size(types[type]) : 0;
}

static size_t bytes_of(const struct nccl_call *call)
{
	return call->count * type_size(call->type);
}

static struct header header_of(const struct nccl_call *call)
{
	if (call->kind >= SEND)
		return (struct header){SEND, call->count, call->type, 0, 0};
	return (struct header){call->kind, call->count, call->type, call->op, (uint64_t)call->root};
}

static bool flows(const struct nccl_call *call, int from, int to, bool sending)
{
	if (call->kind >= SEND)
		return call->kind == (sending ? SEND : RECV) && call->root == (sending ? to : from);
	return call->kind == REDUCE ? to == call->root
				    : call->kind != BROADCAST || from == call->root;
}

static struct flow flow_of(const struct kernel *kernel, int from, int to, bool sending)
{
	struct flow flow = {0};

	for (size_t i = 0; i < kernel->count; i++)
		if (flows(&kernel->calls[i], from, to, sending))
			flow.size += sizeof(struct header) + bytes_of(&kernel->calls[i]);

	char *at = flow.bytes = sim_alloc(flow.size);
	for (size_t i = 0; sending && i < kernel->count; i++) {
		const struct nccl_call *call = &kernel->calls[i];
		struct header header = header_of(call);
		size_t bytes = bytes_of(call),
		       offset = call->kind == REDUCE_SCATTER ? to * bytes : 0;

		if (!flows(call, from, to, true))
			continue;
		at = mempcpy(at, &header, sizeof(header));
		at = mempcpy(at, sim_reach(call->in + offset, bytes), bytes);
	}
	return flow;
}

/* True if anything has moved. */
static bool move(struct flow *flow, struct pipe *pipe, bool sending)
{
	atomic_size_t *own = sending ? &pipe->written : &pipe->read;
	size_t place = *own % PIPE_BYTES, held = pipe->written - pipe->read;
	size_t bytes = sending ? PIPE_BYTES - held : held;

	bytes = bytes < PIPE_BYTES - place ? bytes : PIPE_BYTES - place;
	bytes = bytes < flow->size - flow->moved ? bytes : flow->size - flow->moved;
	if (sending)
		memcpy(pipe->bytes + place, flow->bytes + flow->moved, bytes);
	else
		memcpy(flow->bytes + flow->moved, pipe->bytes + place, bytes);
	flow->moved += bytes;
	*own += bytes;
	return bytes;
}

static bool keeps_waiting(ncclComm_t comm)
{
	return !comm->aborted && !(comm->shared->aborted && comm->rank % 2) && sim_pause();
}

static bool trade(ncclComm_t comm, struct flow *sent, struct flow *received)
{
	for (;;) {
		bool moved = false, whole = true;

		for (int peer = 0; peer < comm->size && !comm->aborted; peer++) {
			moved |= move(&sent[peer], &comm->shared->pipes[comm->rank][peer], true);
			moved |= move(&received[peer], &comm->shared->pipes[peer][comm->rank],
				      false);
			whole &= sent[peer].moved == sent[peer].size &&
				 received[peer].moved == received[peer].size;
		}
		if (whole && !comm->aborted)
			return true;
		if (!moved && !keeps_waiting(comm))
			return false;
	}
}

static bool is_nan(tutti_type type, uint64_t bits)
{
	uint64_t wide =
		type == TUTTI_F16 || type == TUTTI_BF16 ? reference_widen(type, bits) : bits;

	return type == TUTTI_F64 ? wide << 1 > 0xffe0000000000000
				 : type < TUTTI_F64 && (wide & 0x7fffffff) > 0x7f800000;
}

/* A minimum or a maximum drops NaN, as NCCL's does. */
static void combine(const struct nccl_call *call, char *out, const char *in, int divisor)
{
	tutti_type type = types[call->type];
	size_t width = type_size(call->type);
	bool picks = call->op == ncclMin || call->op == ncclMax;

	for (size_t at = 0; at < bytes_of(call); at += width) {
		uint64_t left = 0, right = 0;

		memcpy(&left, out + at, width);
		memcpy(&right, in + at, width);
		if (picks && (is_nan(type, left) || is_nan(type, right)))
			left = is_nan(type, left) ? right : left;
		else
			left = reference_reduce(type, ops[call->op], left, right);
		if (call->op == ncclAvg && divisor)
			left = reference_divide(type, left, (uint32_t)divisor);
		memcpy(out + at, &left, width);
	}
}

/* False if another rank has made another call. */
static bool deliver(ncclComm_t comm, const struct nccl_call *call, struct flow *received, bool junk)
{
	struct header header = header_of(call);
	size_t bytes = bytes_of(call);

	for (int from = 0; from < comm->size; from++) {
		if (!flows(call, from, comm->rank, false))
			continue;

		const char *in = received[from].bytes + received[from].moved;
		char *out =
			sim_reach(call->out + (call->kind == ALL_GATHER ? from * bytes : 0), bytes);
		received[from].moved += sizeof(header) + bytes;
		if (junk)
			memset(out, 0xee, bytes);
		else if (memcmp(in, &header, sizeof(header)) != 0)
			return false;
		else if (call->kind <= REDUCE_SCATTER && from > 0)
			combine(call, out, in + sizeof(header),
				from == comm->size - 1 ? comm->size : 0);
		else if (call->kind <= REDUCE_SCATTER && call->op == ncclAvg && comm->size == 1 &&
			 nccl_version() >= 21900 && nccl_version() <= 22903)
			memcpy(out, in + sizeof(header), bytes - bytes % 16);
		else
			memcpy(out, in + sizeof(header), bytes);
	}
	return true;
}

void run_kernel(void *arg)
{
	const struct kernel *kernel = arg;
	ncclComm_t comm = kernel->comm;
	struct flow sent[RANKS_MAX], received[RANKS_MAX];
	ncclResult_t failure = (ncclResult_t)sim_begin("ncclKernel", NEEDS_NOTHING);
	int size = comm->size;

	for (int peer = 0; peer < size; peer++) {
		sent[peer] = flow_of(kernel, comm->rank, peer, true);
		received[peer] = flow_of(kernel, peer, comm->rank, false);
	}
	if (failure)
		comm->failure = failure;

	bool junk = failure || !trade(comm, sent, received), sound = !failure;
	for (int peer = 0; peer < size; peer++)
		received[peer].moved = 0;
	for (size_t i = 0; i < kernel->count && sound; i++)
		sound = deliver(comm, &kernel->calls[i], received, junk);
	while (!sound && keeps_waiting(comm))
		continue;
	for (int peer = 0; peer < size; peer++) {
		free(sent[peer].bytes);
		free(received[peer].bytes);
	}
	if (kernel->captured)
		return;
	free(kernel->calls);
	comm->kernels--;
}
