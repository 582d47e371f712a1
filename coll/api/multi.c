/* The collectives with several local buffers. The algorithm runs on one of them, and
 * coll/op/staging.c reduces the others into it and copies the result to them. */
#include "coll/api/collectives.h"

enum {
	LOCALS_MAX = 1024
};

struct multi {
	struct collective call;
	void *const *buffers;
	void *const *inputs; /* of an allgather */
	size_t n, root_index;
};

static bool describe_locals(struct op *op, const struct multi *multi, const char *name,
			    size_t bytes)
{
	size_t *n = op_alloc(op, 1, sizeof(*n));

	op->locals = op_alloc(op, multi->n, sizeof(*op->locals));
	if (!n || !op->locals || !ranges_begin(op, 2 * multi->n))
		return false;
	*n = op->local_count = multi->n;
	op->plan.staged = true;
	op->plan.extras = (struct extras){"n", n, 1};
	op->call.signature.count = multi->call.count;
	for (size_t i = 0; i < multi->n; i++) {
		op->locals[i] = multi->buffers[i];
		if (!check_buffer(op, ENTRY(name, i, ""), op->locals[i], bytes))
			return false;
		ranges_add(op, name, span_of(op->locals[i], bytes), true);
	}
	return true;
}

static bool describe_whole(struct op *op, const struct request *request)
{
	const struct multi *multi = (const struct multi *)request;
	size_t bytes;

	if (!describe_elements(op, &multi->call) ||
	    !check_entries("buffers", multi->buffers, multi->n, 1, LOCALS_MAX) ||
	    !check_count(op, ARGUMENT("count"), multi->call.count, 1, &bytes) ||
	    !describe_locals(op, multi, "buffers", bytes))
		return false;
	if (multi->root_index >= multi->n)
		return op_invalid("root_index is %zu, and there are %zu buffers", multi->root_index,
				  multi->n);

	bool is_root = op->group->rank == op->plan.root;
	void *out = op->locals[is_root ? multi->root_index : 0];
	op->in = blocks_even(span_of(op->locals[0], bytes), bytes);
	op->out = blocks_even(
		span_of(is_root || request->kind != TUTTI_KIND_REDUCE ? out : NULL, bytes), bytes);
	op->in_place = true;
	if (op->plan.reduction == TUTTI_AVG)
		plan_average(&op->plan, (uint32_t)op->group->size * (uint32_t)multi->n);
	return check_ranges(op);
}

static bool describe_gathered(struct op *op, const struct request *request)
{
	const struct multi *multi = (const struct multi *)request;
	size_t n = multi->n, total;
	struct span in;

	if (!describe_elements(op, &multi->call) ||
	    !check_entries("in", multi->inputs, n, 1, LOCALS_MAX) ||
	    !check_entries("out", multi->buffers, n, 1, LOCALS_MAX) ||
	    !check_count(op, ARGUMENT("count"), multi->call.count, n * (size_t)op->group->size,
			 &total) ||
	    !describe_locals(op, multi, "out", total) || !layout_begin(op, &in, n))
		return false;

	size_t each = multi->call.count * op->plan.element;
	for (size_t i = 0; i < n; i++) {
		uintptr_t place =
			(uintptr_t)op->locals[i] + ((size_t)op->group->rank * n + i) * each;

		if (!check_buffer(op, ENTRY("in", i, ""), multi->inputs[i], each))
			return false;
		layout_add(&in, multi->inputs[i], each);
		if ((uintptr_t)multi->inputs[i] != place)
			ranges_add(op, "in", span_of(multi->inputs[i], each), false);
	}
	op->in = blocks_even(in, in.size);
	op->out = blocks_even(span_of(op->locals[0], total), in.size);
	return check_ranges(op);
}

static tutti_future *whole(tutti_group *group, tutti_kind kind, void *const *buffers, size_t n,
			   size_t count, tutti_type type, tutti_op op, int root, size_t root_index,
			   const tutti_options *options)
{
	struct multi multi = {{{.kind = kind, .describe = describe_whole, .options = options},
			       .count = count,
			       .type = type,
			       .op = op,
			       .root = root},
			      .buffers = buffers,
			      .n = n,
			      .root_index = root_index};

	return op_submit(group, &multi.call.request);
}

tutti_future *tutti_allreduce_multi(tutti_group *group, void *const *buffers, size_t n,
				    size_t count, tutti_type type, tutti_op op,
				    const tutti_options *options)
{
	return whole(group, TUTTI_KIND_ALLREDUCE, buffers, n, count, type, op, 0, 0, options);
}

tutti_future *tutti_reduce_multi(tutti_group *group, void *const *buffers, size_t n, size_t count,
				 tutti_type type, tutti_op op, int root, size_t root_index,
				 const tutti_options *options)
{
	return whole(group, TUTTI_KIND_REDUCE, buffers, n, count, type, op, root, root_index,
		     options);
}

tutti_future *tutti_broadcast_multi(tutti_group *group, void *const *buffers, size_t n,
				    size_t count, tutti_type type, int root, size_t root_index,
				    const tutti_options *options)
{
	return whole(group, TUTTI_KIND_BROADCAST, buffers, n, count, type, NO_OP, root, root_index,
		     options);
}

tutti_future *tutti_allgather_multi(tutti_group *group, void *const *in, void *const *out, size_t n,
				    size_t count, tutti_type type, const tutti_options *options)
{
	struct multi multi = {
		{{.kind = TUTTI_KIND_ALLGATHER, .describe = describe_gathered, .options = options},
		 .count = count,
		 .type = type},
		.buffers = out,
		.inputs = in,
		.n = n};

	return op_submit(group, &multi.call.request);
}
