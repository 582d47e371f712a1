/* Checks types, reductions, roots and buffers. */
#include "coll/op/check.h"

#include "coll/kernels/kernels.h"
#include "coll/kernels/wide.h"
#include "coll/sort.h"

bool refuse_argument(struct argument argument, const char *format, ...)
{
	struct error rest;
	va_list args;

	va_start(args, format);
	error_vset(&rest, TUTTI_INVALID, format, args);
	va_end(args);
	if (!argument.field)
		return op_invalid("%s %s", argument.name, rest.text);
	return op_invalid("%s[%zu]%s %s", argument.name, argument.index, argument.field, rest.text);
}

bool refuse_buffer(struct argument argument, const void *data, size_t bytes)
{
	if (!data)
		return refuse_argument(argument, "is NULL, and its count is not 0");
	if ((uintptr_t)data + bytes <= (uintptr_t)data)
		return refuse_argument(argument, "runs past the end of memory");
	return refuse_argument(argument, "(%p) is not aligned for its type", data);
}

NOINLINE void plan_average(struct plan *plan, uint32_t terms)
{
	tutti_type type = plan_working_type(plan);

	plan->divisor = terms > 2 ? terms : 1;
	plan->kernel = terms > 2 ? wide_sum(type) : kernel_find(type, TUTTI_AVG);
	plan->staged |= terms > 2;
}

static inline bool set_type(struct plan *plan, tutti_type type)
{
	plan->type = type;
	plan->element = tutti_type_size(type);
	if (type == TUTTI_RECORD)
		return op_invalid(
			"type is TUTTI_RECORD, which needs a reduction with a record_size");
	return plan->element || op_invalid("type is %d, which is no tutti_type", (int)type);
}

bool check_type(struct plan *plan, tutti_type type)
{
	plan->precise = false;
	return set_type(plan, type);
}

NOINLINE static bool check_user_op(struct plan *plan, const tutti_group *group, tutti_type type,
				   tutti_op reduction)
{
	size_t index = (size_t)reduction - TUTTI_FIRST_USER_OP;

	plan->user = index < USER_OPS ? group->world->user_ops[index] : NULL;
	if (!plan->user)
		return op_invalid("op is %d, which is neither built in nor registered",
				  (int)reduction);
	if (!plan->user->reduction.record_size)
		return check_type(plan, type);
	plan->precise = false;
	plan->type = type;
	plan->element = plan->user->reduction.record_size;
	return type == TUTTI_RECORD || op_invalid("type is %s, and op '%s' needs TUTTI_RECORD",
						  tutti_type_name(type), plan->user->name);
}

bool check_reduction(struct plan *plan, const tutti_group *group, tutti_type type,
		     tutti_op reduction)
{
	plan->reduction = reduction;
	if ((unsigned)reduction > TUTTI_MAXLOC)
		return check_user_op(plan, group, type, reduction);
	if (!set_type(plan, type))
		return false;
	plan->precise &= type == TUTTI_F16 || type == TUTTI_BF16;
	plan->kernel = kernel_find(plan_working_type(plan), reduction);
	if (reduction == TUTTI_AVG && plan->kernel)
		plan_average(plan, (uint32_t)group->size);
	if (!plan->kernel && reduction >= TUTTI_MINLOC)
		return op_invalid("op is %s, which needs the type f32_i32 or f64_i64, not %s",
				  tutti_op_name(reduction), tutti_type_name(type));
	return plan->kernel || op_invalid("op is %s, which type %s does not have",
					  tutti_op_name(reduction), tutti_type_name(type));
}

static bool check_root(struct plan *plan, const tutti_group *group, int root)
{
	plan->root = root;
	return (root >= 0 && root < group->size) ||
	       op_invalid("root is %d, and the group has ranks 0 to %d", root, group->size - 1);
}

bool check_elements(struct plan *plan, const tutti_group *group, const struct plan_key *key)
{
	const struct shape *shape = &shapes[key->kind];

	return (shape->reduces ? check_reduction(plan, group, key->type, key->op)
			       : check_type(plan, key->type)) &&
	       (!shape->rooted || check_root(plan, group, key->root));
}

bool check_entries(const char *name, const void *array, size_t n, size_t least, size_t most)
{
	if (n < least || n > most)
		return op_invalid("n is %zu; it must be from %zu to %zu", n, least, most);
	return array || !n || op_invalid("%s is NULL", name);
}

bool layout_begin(struct op *op, struct span *span, size_t most)
{
	struct layout *layout = op_alloc(op, most + 3, sizeof(struct segment)); /* and the header */

	_Static_assert(sizeof(*layout) <= 2 * sizeof(struct segment), "the header fits");
	if (layout) {
		layout->strides = NULL;
		layout->count = layout->hint = layout->segments[0].start = 0;
	}
	*span = (struct span){.layout = layout};
	return layout;
}

bool ranges_begin(struct op *op, size_t most)
{
	op->ranges = op_alloc(op, most, sizeof(*op->ranges));
	return op->ranges;
}

void ranges_add(struct op *op, const char *name, struct span span, bool written)
{
	for (struct span run; span.size; span = span_after(span, run.size)) {
		run = span_run(span);
		op->ranges[op->range_count++] = (struct range){
			(uintptr_t)run.data, (uintptr_t)run.data + run.size, name, written, NULL};
	}
}

void ranges_add_input(struct op *op, const char *name, const void **cursor, size_t bytes)
{
	ranges_add(op, name, span_of(*cursor, bytes), false);
	if (bytes)
		op->ranges[op->range_count - 1].cursor = cursor;
}

static bool refuse_overlap(const char *a, const char *b)
{
	if (strcmp(a, b) == 0)
		return op_invalid("two buffers of %s overlap", a);
	return op_invalid("%s and %s overlap without being in place", a, b);
}

bool check_ranges(struct op *op)
{
	struct pair *order = op_alloc(op, 2 * op->range_count, sizeof(*order));
	const struct range *furthest[2] = {NULL, NULL}; /* of those read, and of those written */

	if (!order)
		return false;
	for (size_t i = 0; i < op->range_count; i++)
		order[i] = (struct pair){op->ranges[i].start, i};
	order = sort_pairs(order, op->range_count);
	for (size_t i = 0; i < op->range_count; i++) {
		const struct range *range = &op->ranges[order[i].value];

		for (int written = !range->written; written < 2; written++)
			if (furthest[written] && furthest[written]->end > range->start)
				return refuse_overlap(furthest[written]->name, range->name);
		if (!furthest[range->written] || furthest[range->written]->end < range->end)
			furthest[range->written] = range;
	}
	return true;
}

/* Lists what of `in` is not at the same address as its counterpart in `out`. */
static void add_unless_in_place(struct op *op, struct span in, struct span out)
{
	if (in.size != out.size) {
		ranges_add(op, "in", in, false);
		return;
	}
	while (in.size) {
		struct span a = span_run(in), b = span_run(out);

		a.size = MIN(a.size, b.size);
		op->in_place |= a.data == b.data;
		if (a.data != b.data)
			ranges_add(op, "in", a, false);
		in = span_after(in, a.size);
		out = span_after(out, a.size);
	}
}

static size_t runs_in(struct span span)
{
	return span.layout ? span.layout->count : 1;
}

NOINLINE static bool check_overlap_slowly(struct op *op, struct span in_place,
					  struct span out_place, bool by_block)
{
	struct span in = op->in.all;
	size_t before = span_offset(in_place) - span_offset(in);

	if (!ranges_begin(op, runs_in(in) + 2 * runs_in(op->out.all) + (size_t)op->group->size + 2))
		return false;
	if (by_block) {
		for (int rank = 0; rank < op->group->size; rank++)
			add_unless_in_place(op, block(&op->in, rank), block(&op->out, rank));
	} else {
		ranges_add(op, "in", span_slice(in, 0, before), false);
		add_unless_in_place(op, in_place, out_place);
		ranges_add(op, "in", span_after(in, before + in_place.size), false);
	}
	ranges_add(op, "out", op->out.all, true);
	return check_ranges(op);
}

bool check_overlap(struct op *op, struct span in_place, struct span out_place, bool by_block)
{
	struct span in = op->in.all, out = op->out.all;

	if (!blocks_present(&op->out) || (!blocks_present(&op->in) && !out.layout))
		return true;
	if (!in.layout && !out.layout) {
		if (span_offset(in) + in.size <= span_offset(out) ||
		    span_offset(out) + out.size <= span_offset(in))
			return true;
		if (!by_block && in_place.data == out_place.data)
			return op->in_place = true;
	}
	return check_overlap_slowly(op, in_place, out_place, by_block);
}
