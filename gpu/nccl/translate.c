/* Finds what NCCL lacks for an operation, and works out what its ranks must agree on. */
#include "gpu/nccl/translate.h"

#include "coll/api/messages.h"

#include <errno.h>

static const char *reduction_obstacle(const struct device_op *work)
{
	const struct op *op = work->op;

	if (op->plan.reduction > TUTTI_AVG)
		return "it has no bitwise reductions, no MINLOC or MAXLOC, and none of the user's";
	if (!nccl_types[op->plan.type].exists)
		return "it does not reduce booleans or 16-bit integers";
	if (op->plan.precise)
		return "it has no options.precise";
	if (op->plan.codec)
		return "it has no compression";
	if (reduces_keys(op) && work->only && !work->only->has_pools)
		return "its minimum and maximum of floats drop NaN, and the device has no memory "
		       "pools";
	if (!nccl_types[op->plan.type].is_float && op->plan.reduction == TUTTI_AVG)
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
	return shapes[kind].reduces ? reduction_obstacle(work) : NULL;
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
					   ? &translation->counts.sent[message->peer]
					   : &translation->counts.received[message->peer];

		*digest = hash_mix(hash_mix(hash_mix(*digest, message->tag), message->count),
				   (uint64_t)message->type + 1);
	}
	op->plan.type = TUTTI_U8;
	op->plan.pairwise = op->drains = true;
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
	if (!pair_counts_init(&translation->counts, op) ||
	    (kind == TUTTI_KIND_BATCH && !translate_batch(translation, op)))
		error_system(error, ENOMEM, "cannot plan the launch");
	else if (translation->counts.sent[rank] != translation->counts.received[rank])
		error_set(error, TUTTI_INVALID,
			  "this rank's sends to itself differ from its receives from itself");
	else
		return true;
	return false;
}
