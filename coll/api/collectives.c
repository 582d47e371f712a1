/* The public collectives in their plain, uneven and list forms: a `describe` function checks the
 * arguments of each form, and fills in the operation's input and output blocks. */
#include "coll/api/collectives.h"

#include "coll/run/fast_collective.h"
#include "coll/run/fast_path.h"

bool describe_elements(struct op *op, const struct collective *call)
{
	struct plan_key key = {call->request.kind, call->type, call->op, call->root, call->count};

	return check_elements(&op->plan, op->group, &key);
}

NOINLINE bool describe_overlap(struct op *op)
{
	const struct shape *shape = &shapes[op->future.kind];
	int rank = op->group->rank;

	return check_overlap(op, block(&op->in, shape->in.cut ? rank : 0),
			     block(&op->out, shape->out.cut ? rank : 0),
			     shape->in.cut && shape->out.cut);
}

static inline bool is_needed(const struct op *op, struct side_shape shape)
{
	return side_is_needed(shape, op->group->rank, op->plan.root);
}

static inline bool describe_even(struct op *op, struct blocks *side, struct side_shape shape,
				 const char *name, const void *data, size_t count)
{
	bool needed = is_needed(op, shape);
	size_t bytes;

	if (!check_count(op, ARGUMENT("count"), count, shape.cut ? (size_t)op->group->size : 1,
			 &bytes))
		return false;
	span_assign(&side->all, span_of(needed ? data : NULL, bytes));
	side->widest = side->most = count * op->plan.element;
	return !needed || check_buffer(op, ARGUMENT(name), data, bytes);
}

HOT static bool describe_plain(struct op *op, const struct request *request)
{
	const struct collective *call = (const struct collective *)request;
	const struct shape *shape = &shapes[request->kind];
	uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;

	op->call.signature.count = call->count;
	if (call->plan && !op->plan.precise)
		op->plan = *call->plan;
	else if (!describe_elements(op, call))
		return false;
	if (request->kind == TUTTI_KIND_BROADCAST)
		return describe_even(op, &op->out, shape->out, "buffer", call->out, call->count);
	if (!describe_even(op, &op->in, shape->in, "in", call->in, call->count) ||
	    !describe_even(op, &op->out, shape->out, "out", call->out, call->count))
		return false;
	op->in_place = in == out && op->in.all.size == op->out.all.size;
	return op->in_place || in + op->in.all.size <= out || out + op->out.all.size <= in ||
	       describe_overlap(op);
}

/* A side that is cut into blocks of any lengths: packed at `data`, or else a list. */
struct uneven_side {
	const char *name, *counts_name;
	const void *data;
	const size_t *counts;
	const tutti_buffer *list;
	bool listed;
};

struct uneven {
	struct collective call;
	struct uneven_side in, out;
};

static bool measure(struct op *op, struct blocks *side, const struct uneven_side *given,
		    size_t *counts)
{
	size_t *offsets = op_alloc(op, (size_t)op->group->size + 1, sizeof(*offsets)), bytes;

	if (!offsets)
		return false;
	offsets[0] = 0;
	for (int rank = 0; rank < op->group->size; rank++) {
		struct argument argument = given->listed
						   ? ENTRY(given->name, (size_t)rank, ".count")
						   : ENTRY(given->counts_name, (size_t)rank, "");

		counts[rank] = given->listed ? given->list[rank].count : given->counts[rank];
		if (!check_count(op, argument, counts[rank], 1, &bytes))
			return false;
		if ((offsets[rank + 1] = offsets[rank] + bytes) > BUFFER_BYTES_MAX)
			return refuse_argument(argument,
					       "makes the sum overflow the limit of 2^47 bytes");
		side->widest = side->most = MAX(side->widest, bytes);
	}
	side->offsets = offsets;
	side->all.size = offsets[op->group->size];
	return true;
}

bool describe_counts(struct op *op, struct blocks *side, const char *name, const size_t *counts,
		     size_t *copy)
{
	return measure(op, side, &(struct uneven_side){.counts_name = name, .counts = counts},
		       copy);
}

static bool link_up(struct op *op, struct blocks *side, const struct uneven_side *given)
{
	if (!given->listed) {
		side->all.data = (char *)given->data;
		return check_buffer(op, ARGUMENT(given->name), given->data, side->all.size);
	}
	if (!layout_begin(op, &side->all, (size_t)op->group->size))
		return false;
	for (int rank = 0; rank < op->group->size; rank++) {
		const void *data = given->list[rank].data;
		size_t bytes = given->list[rank].count * op->plan.element;

		if (!check_buffer(op, ENTRY(given->name, (size_t)rank, ".data"), data, bytes))
			return false;
		layout_add(&side->all, data, bytes);
	}
	return true;
}

/* If all counts are equal, the signature is that of the plain form, so that the two forms match. */
static void sign_counts(struct op *op, struct blocks *side, const size_t *counts)
{
	size_t size = (size_t)op->group->size;

	if (side->all.size == side->widest * size) {
		op->call.signature.count = counts[0];
		side->offsets = NULL;
	} else {
		op->call.signature.count = side->all.size / op->plan.element;
		op->plan.extras = (struct extras){"counts", counts, size};
	}
}

static bool describe_cut(struct op *op, struct blocks *side, struct side_shape shape,
			 const struct uneven_side *given, size_t count)
{
	if (given->listed && !given->list && !is_needed(op, shape)) {
		op->call.signature.count = count;
		return describe_even(op, side, shape, given->name, NULL, count);
	}
	if (given->listed ? !given->list : !given->counts)
		return op_invalid("%s is NULL", given->listed ? given->name : given->counts_name);

	size_t *counts = op_alloc(op, (size_t)op->group->size, sizeof(*counts));
	if (!counts || !measure(op, side, given, counts))
		return false;
	if (!op->plan.pairwise)
		sign_counts(op, side, counts);
	return !is_needed(op, shape) || link_up(op, side, given);
}

static bool describe_pairwise(struct op *op, const struct uneven *uneven)
{
	const struct shape *shape = &shapes[TUTTI_KIND_ALLTOALL];
	int rank = op->group->rank;

	op->plan.pairwise = true;
	if (!describe_cut(op, &op->in, shape->in, &uneven->in, 0) ||
	    !describe_cut(op, &op->out, shape->out, &uneven->out, 0))
		return false;
	if (block_size(&op->in, rank) != block_size(&op->out, rank))
		return op_invalid(
			"this rank sends itself %zu elements by %s[%d], and gets %zu by %s[%d]",
			block_size(&op->in, rank) / op->plan.element, uneven->in.counts_name, rank,
			block_size(&op->out, rank) / op->plan.element, uneven->out.counts_name,
			rank);
	return describe_overlap(op);
}

static bool describe_uneven(struct op *op, const struct request *request)
{
	const struct uneven *uneven = (const struct uneven *)request;
	const struct shape *shape = &shapes[request->kind];
	bool gathers = shape->out.cut;
	const struct uneven_side *cut = gathers ? &uneven->out : &uneven->in;
	struct blocks *blocks = gathers ? &op->out : &op->in;
	int rank = op->group->rank;

	if (!describe_elements(op, &uneven->call))
		return false;
	if (shape->in.cut && shape->out.cut)
		return describe_pairwise(op, uneven);
	if (!describe_cut(op, blocks, gathers ? shape->out : shape->in, cut, uneven->call.count))
		return false;

	size_t count = block_size(blocks, rank) / op->plan.element;
	if (cut->listed && count != uneven->call.count)
		return op_invalid("count is %zu, and %s[%d].count is %zu", uneven->call.count,
				  cut->name, rank, count);
	return describe_even(op, gathers ? &op->in : &op->out, (struct side_shape){0},
			     gathers ? "in" : "out", gathers ? uneven->call.in : uneven->call.out,
			     count) &&
	       describe_overlap(op);
}

/* A plain collective finds its plan, tries the fast path if the plan allows it, and is otherwise
 * submitted like every other operation. */
static inline tutti_future *plain(tutti_group *group, tutti_kind kind, const void *in, void *out,
				  size_t count, tutti_type type, tutti_op op, int root,
				  const tutti_options *options)
{
	if (UNLIKELY(!group))
		return future_constant(FAILURE_NULL_GROUP);

	tutti_runtime *runtime = group->runtime;
	bool devices = needs_backend(group, in, out, options);
	unsigned sent = 0;
	group_lock(group);

	const struct cached_plan *plan =
		group->world->state == WORLD_OPEN
			? plan_find(group, (struct plan_key){kind, type, op, root, count})
			: NULL;
	tutti_future *future =
		plan && plan->fast ? fast_collective(group, plan, in, out, options, devices, &sent)
				   : NULL;
	if (!future) {
		struct collective call = {
			{.kind = kind, .describe = describe_plain, .options = options},
			in,
			out,
			count,
			type,
			op,
			root,
			plan ? &plan->plan : NULL};

		future = op_submit_locked(group, &call.request, devices, sent);
	}
	runtime_leave(runtime);
	return future;
}

/* Like `plain`, for the forms that have arrays of counts. */
static tutti_future *with_counts(tutti_group *group, struct plan_key key, const void *in,
				 const size_t *in_counts, void *out, const size_t *out_counts,
				 const tutti_options *options)
{
	if (UNLIKELY(!group))
		return future_constant(FAILURE_NULL_GROUP);

	tutti_runtime *runtime = group->runtime;
	bool devices = needs_backend(group, in, out, options),
	     pairwise = key.kind == TUTTI_KIND_ALLTOALL;
	unsigned sent = 0;
	group_lock(group);

	tutti_future *future =
		fast_uneven(group, key, in, in_counts, out, out_counts, options, devices, &sent);
	if (!future) {
		struct uneven uneven = {
			{{.kind = key.kind, .describe = describe_uneven, .options = options},
			 .in = in,
			 .out = out,
			 .type = key.type,
			 .op = key.op,
			 .root = key.root},
			{"in", pairwise ? "in_counts" : "counts", .data = in, .counts = in_counts},
			{"out", pairwise ? "out_counts" : "counts", .data = out,
			 .counts = out_counts}};

		future = op_submit_locked(group, &uneven.call.request, devices, sent);
	}
	runtime_leave(runtime);
	return future;
}

static tutti_future *counted(tutti_group *group, tutti_kind kind, const void *in, void *out,
			     const size_t *counts, tutti_type type, tutti_op op, int root,
			     const tutti_options *options)
{
	return with_counts(group, (struct plan_key){kind, type, op, root, 0}, in, counts, out,
			   counts, options);
}

/* The side that is not a list is `own`. */
static tutti_future *listed(tutti_group *group, tutti_kind kind, const tutti_buffer *in,
			    const tutti_buffer *out, const void *own, size_t count, tutti_type type,
			    tutti_op op, int root, const tutti_options *options)
{
	struct uneven uneven = {{{.kind = kind, .describe = describe_uneven, .options = options},
				 own,
				 (void *)own,
				 count,
				 type,
				 op,
				 root,
				 NULL},
				{"in", "in", .list = in, .listed = true},
				{"out", "out", .list = out, .listed = true}};

	return op_submit(group, &uneven.call.request);
}

HOT tutti_future *tutti_barrier(tutti_group *group, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_BARRIER, NULL, NULL, 0, TUTTI_U8, NO_OP, 0, options);
}

HOT tutti_future *tutti_allreduce(tutti_group *group, const void *in, void *out, size_t count,
				  tutti_type type, tutti_op op, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_ALLREDUCE, in, out, count, type, op, 0, options);
}

HOT tutti_future *tutti_reduce(tutti_group *group, const void *in, void *out, size_t count,
			       tutti_type type, tutti_op op, int root, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_REDUCE, in, out, count, type, op, root, options);
}

tutti_future *tutti_scan(tutti_group *group, const void *in, void *out, size_t count,
			 tutti_type type, tutti_op op, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_SCAN, in, out, count, type, op, 0, options);
}

tutti_future *tutti_exscan(tutti_group *group, const void *in, void *out, size_t count,
			   tutti_type type, tutti_op op, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_EXSCAN, in, out, count, type, op, 0, options);
}

HOT tutti_future *tutti_broadcast(tutti_group *group, void *buffer, size_t count, tutti_type type,
				  int root, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_BROADCAST, NULL, buffer, count, type, NO_OP, root, options);
}

HOT tutti_future *tutti_allgather(tutti_group *group, const void *in, void *out, size_t count,
				  tutti_type type, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_ALLGATHER, in, out, count, type, NO_OP, 0, options);
}

HOT tutti_future *tutti_gather(tutti_group *group, const void *in, void *out, size_t count,
			       tutti_type type, int root, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_GATHER, in, out, count, type, NO_OP, root, options);
}

HOT tutti_future *tutti_scatter(tutti_group *group, const void *in, void *out, size_t count,
				tutti_type type, int root, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_SCATTER, in, out, count, type, NO_OP, root, options);
}

HOT tutti_future *tutti_reduce_scatter(tutti_group *group, const void *in, void *out, size_t count,
				       tutti_type type, tutti_op op, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_REDUCE_SCATTER, in, out, count, type, op, 0, options);
}

HOT tutti_future *tutti_alltoall(tutti_group *group, const void *in, void *out, size_t count,
				 tutti_type type, const tutti_options *options)
{
	return plain(group, TUTTI_KIND_ALLTOALL, in, out, count, type, NO_OP, 0, options);
}

tutti_future *tutti_allgatherv(tutti_group *group, const void *in, void *out, const size_t *counts,
			       tutti_type type, const tutti_options *options)
{
	return counted(group, TUTTI_KIND_ALLGATHER, in, out, counts, type, NO_OP, 0, options);
}

tutti_future *tutti_gatherv(tutti_group *group, const void *in, void *out, const size_t *counts,
			    tutti_type type, int root, const tutti_options *options)
{
	return counted(group, TUTTI_KIND_GATHER, in, out, counts, type, NO_OP, root, options);
}

tutti_future *tutti_scatterv(tutti_group *group, const void *in, void *out, const size_t *counts,
			     tutti_type type, int root, const tutti_options *options)
{
	return counted(group, TUTTI_KIND_SCATTER, in, out, counts, type, NO_OP, root, options);
}

tutti_future *tutti_reduce_scatterv(tutti_group *group, const void *in, void *out,
				    const size_t *counts, tutti_type type, tutti_op op,
				    const tutti_options *options)
{
	return counted(group, TUTTI_KIND_REDUCE_SCATTER, in, out, counts, type, op, 0, options);
}

tutti_future *tutti_alltoallv(tutti_group *group, const void *in, const size_t *in_counts,
			      void *out, const size_t *out_counts, tutti_type type,
			      const tutti_options *options)
{
	return with_counts(group, (struct plan_key){TUTTI_KIND_ALLTOALL, type, NO_OP, 0, 0}, in,
			   in_counts, out, out_counts, options);
}

tutti_future *tutti_allgather_list(tutti_group *group, const void *in, size_t count,
				   const tutti_buffer *out, tutti_type type,
				   const tutti_options *options)
{
	return listed(group, TUTTI_KIND_ALLGATHER, NULL, out, in, count, type, NO_OP, 0, options);
}

tutti_future *tutti_gather_list(tutti_group *group, const void *in, size_t count,
				const tutti_buffer *out, tutti_type type, int root,
				const tutti_options *options)
{
	return listed(group, TUTTI_KIND_GATHER, NULL, out, in, count, type, NO_OP, root, options);
}

tutti_future *tutti_scatter_list(tutti_group *group, const tutti_buffer *in, void *out,
				 size_t count, tutti_type type, int root,
				 const tutti_options *options)
{
	return listed(group, TUTTI_KIND_SCATTER, in, NULL, out, count, type, NO_OP, root, options);
}

tutti_future *tutti_reduce_scatter_list(tutti_group *group, const tutti_buffer *in, void *out,
					size_t count, tutti_type type, tutti_op op,
					const tutti_options *options)
{
	return listed(group, TUTTI_KIND_REDUCE_SCATTER, in, NULL, out, count, type, op, 0, options);
}

tutti_future *tutti_alltoall_list(tutti_group *group, const tutti_buffer *in,
				  const tutti_buffer *out, tutti_type type,
				  const tutti_options *options)
{
	return listed(group, TUTTI_KIND_ALLTOALL, in, out, NULL, 0, type, NO_OP, 0, options);
}
