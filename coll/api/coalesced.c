/* The coalesced collectives. The buffers of all parts become the segments of one span, in which
 * each rank's block holds that rank's share of every part. So the algorithms see one ordinary
 * operation. */
#include "coll/api/collectives.h"

static bool describe_side(struct op *op, const tutti_part *parts, size_t n, bool out)
{
	const struct shape *shape = &shapes[op->future.kind];
	size_t blocks = (out ? shape->out : shape->in).cut ? (size_t)op->group->size : 1, bytes;
	struct span all;

	if (!layout_begin(op, &all, n * blocks))
		return false;
	for (size_t index = 0; index < blocks; index++) {
		for (size_t i = 0; i < n; i++) {
			const char *data = out ? parts[i].out : parts[i].in;
			size_t each = parts[i].count * op->plan.element;

			if (index == 0 &&
			    (!check_count(op, ENTRY("parts", i, ".count"), parts[i].count, blocks,
					  &bytes) ||
			     !check_buffer(op, ENTRY("parts", i, out ? ".out" : ".in"), data,
					   bytes)))
				return false;
			if (each)
				layout_add(&all, data + index * each, each);
			if (all.size > BUFFER_BYTES_MAX)
				return op_invalid(
					"the counts of parts overflow the limit of 2^47 bytes");
		}
	}
	*(out ? &op->out : &op->in) = blocks_even(all, all.size / blocks);
	return true;
}

static bool describe_parts(struct op *op, const struct request *request)
{
	const struct collective *call = (const struct collective *)request;
	const tutti_part *parts = call->in;
	size_t n = call->count;

	if (!describe_elements(op, call) || !check_entries("parts", parts, n, 0, ENTRIES_MAX) ||
	    !describe_side(op, parts, n, false) || !describe_side(op, parts, n, true))
		return false;

	size_t *counts = op_alloc(op, n, sizeof(*counts));
	if (!counts)
		return false;
	for (size_t i = 0; i < n; i++)
		counts[i] = parts[i].count;
	op->plan.extras = (struct extras){"parts with counts", counts, n};
	op->call.signature.count = op->in.widest / op->plan.element;
	if (describe_overlap(op))
		return true;
	error_append(error_last(), ", among the parts");
	return false;
}

static tutti_future *coalesced(tutti_group *group, tutti_kind kind, const tutti_part *parts,
			       size_t n, tutti_type type, tutti_op op, const tutti_options *options)
{
	struct collective call = {{.kind = kind, .describe = describe_parts, .options = options},
				  .in = parts,
				  .count = n,
				  .type = type,
				  .op = op};

	return op_submit(group, &call.request);
}

tutti_future *tutti_allreduce_coalesced(tutti_group *group, const tutti_part *parts, size_t n,
					tutti_type type, tutti_op op, const tutti_options *options)
{
	return coalesced(group, TUTTI_KIND_ALLREDUCE, parts, n, type, op, options);
}

tutti_future *tutti_allgather_coalesced(tutti_group *group, const tutti_part *parts, size_t n,
					tutti_type type, const tutti_options *options)
{
	return coalesced(group, TUTTI_KIND_ALLGATHER, parts, n, type, NO_OP, options);
}

tutti_future *tutti_reduce_scatter_coalesced(tutti_group *group, const tutti_part *parts, size_t n,
					     tutti_type type, tutti_op op,
					     const tutti_options *options)
{
	return coalesced(group, TUTTI_KIND_REDUCE_SCATTER, parts, n, type, op, options);
}
