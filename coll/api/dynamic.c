/* The dynamic allgather and all-to-all, which allocate their result and give it to the future. */
#include "coll/api/dynamic.h"

#include "coll/api/collectives.h"

#include <errno.h>

enum {
	RESULT_ALIGNMENT = 16
};

/* Allocates the result and points op->out at it. The counts come from peers, so their sum is
 * checked for overflow. */
static bool lay_out(struct op *op, const size_t *counts, size_t item)
{
	size_t size = (size_t)op->group->size, total = 0, widest = 0;
	size_t *offsets = op_alloc(op, size + 1, sizeof(*offsets));

	if (!offsets)
		return false;
	for (size_t rank = 0; rank < size && total <= BUFFER_BYTES_MAX; rank++) {
		size_t bytes = MIN(counts[rank], BUFFER_BYTES_MAX / item + 1) * item;

		offsets[rank] = total;
		total += bytes;
		widest = MAX(widest, bytes);
	}
	offsets[size] = total;

	size_t head = sizeof(tutti_gathered) + size * sizeof(*counts);
	head += -head % RESULT_ALIGNMENT;
	tutti_gathered *result = op->result =
		total > BUFFER_BYTES_MAX ? NULL : memory_alloc(head + total);
	if (!result) {
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
		return false;
	}
	*result = (tutti_gathered){.data = (char *)result + head,
				   .counts = memcpy(result + 1, counts, size * sizeof(*counts)),
				   .total = total / item};
	op->out = (struct blocks){span_of(result->data, total), offsets, widest, 0, widest};
	return true;
}

co_result gather_dynamic(struct op *op)
{
	struct gathering *co = op->state;
	size_t size = (size_t)op->group->size;

	CO_BEGIN(co);
	if (!(co->counts = op_alloc(op, size, sizeof(size_t))))
		return CO_WAITING;
	op->in = blocks_even(span_of(&co->count, sizeof(size_t)), sizeof(size_t));
	op->out = blocks_even(span_of(co->counts, size * sizeof(size_t)), sizeof(size_t));
	op_run(op, TUTTI_KIND_ALLGATHER);
	CO_PAUSE(co);

	if (!lay_out(op, co->counts, co->item))
		return CO_WAITING;
	op->in = blocks_even(span_of(co->in, co->count * co->item), co->count * co->item);
	op_run(op, TUTTI_KIND_ALLGATHER);
	CO_PAUSE(co);
	CO_END(co);
}

static bool describe(struct op *op, const struct request *request)
{
	const struct collective *call = (const struct collective *)request;
	struct gathering *state = op->state = op_alloc(op, 1, sizeof(*state));
	size_t bytes;

	if (!state || !check_type(&op->plan, call->type) ||
	    !check_count(op, ARGUMENT("count"), call->count, 1, &bytes) ||
	    !check_buffer(op, ARGUMENT("in"), call->in, bytes) || !ranges_begin(op, 1))
		return false;
	*state = (struct gathering){.in = call->in, .count = call->count, .item = op->plan.element};
	ranges_add_input(op, "in", &state->in, bytes);
	op->script = gather_dynamic;
	return true;
}

tutti_future *tutti_allgather_dynamic(tutti_group *group, const void *in, size_t count,
				      tutti_type type, const tutti_options *options)
{
	struct collective call = {
		{.kind = TUTTI_KIND_ALLGATHER_DYNAMIC, .describe = describe, .options = options},
		.in = in,
		.count = count,
		.type = type};

	return op_submit(group, &call.request);
}

struct exchange {
	int line;
	const void *in;
	struct blocks sent; /* without its data, which a backend may move to host memory */
	size_t *in_counts, *out_counts;
};

static co_result exchange_dynamic(struct op *op)
{
	struct exchange *co = op->state;
	size_t bytes = (size_t)op->group->size * sizeof(size_t);

	CO_BEGIN(co);
	op->in = blocks_even(span_of(co->in_counts, bytes), sizeof(size_t));
	op->out = blocks_even(span_of(co->out_counts, bytes), sizeof(size_t));
	op_run(op, TUTTI_KIND_ALLTOALL);
	CO_PAUSE(co);

	if (!lay_out(op, co->out_counts, op->plan.element))
		return CO_WAITING;
	op->in = co->sent;
	op->in.all.data = (char *)co->in;
	op_run(op, TUTTI_KIND_ALLTOALL);
	CO_PAUSE(co);
	CO_END(co);
}

struct exchange_request {
	struct collective call;
	const size_t *counts;
};

static bool describe_exchange(struct op *op, const struct request *request)
{
	const struct exchange_request *given = (const struct exchange_request *)request;
	size_t size = (size_t)op->group->size;

	op->plan.pairwise = true;
	if (op->future.name != op->name)
		op->future.name = "alltoall_dynamic";
	if (!given->counts)
		return op_invalid("in_counts is NULL");

	struct exchange *state = op->state = op_alloc(op, 1, sizeof(*state));
	size_t *counts = state ? op_alloc(op, 2 * size, sizeof(*counts)) : NULL;
	if (!counts)
		return false;
	*state = (struct exchange){
		.in = given->call.in, .in_counts = counts, .out_counts = counts + size};
	if (!check_type(&op->plan, given->call.type) ||
	    !describe_counts(op, &state->sent, "in_counts", given->counts, counts) ||
	    !check_buffer(op, ARGUMENT("in"), state->in, state->sent.all.size) ||
	    !ranges_begin(op, 1))
		return false;
	ranges_add_input(op, "in", &state->in, state->sent.all.size);
	op->script = exchange_dynamic;
	return true;
}

tutti_future *tutti_alltoall_dynamic(tutti_group *group, const void *in, const size_t *in_counts,
				     tutti_type type, const tutti_options *options)
{
	struct exchange_request given = {{{.kind = TUTTI_KIND_ALLGATHER_DYNAMIC,
					   .describe = describe_exchange,
					   .options = options},
					  .in = in,
					  .type = type},
					 in_counts};

	return op_submit(group, &given.call.request);
}

const void *result_of(const tutti_future *future, tutti_kind kind)
{
	return future && future->kind == kind && future->status == TUTTI_OK ? op_of(future)->result
									    : NULL;
}

const tutti_gathered *tutti_future_gathered(const tutti_future *future)
{
	return result_of(future, TUTTI_KIND_ALLGATHER_DYNAMIC);
}
