/* Reductions over spans, built-in or the user's own, and the register of the latter. */
#include "coll/kernels/float_mode.h"
#include "coll/kernels/kernels.h"
#include "coll/op/lane.h"
#include "runtime/base/sized.h"
#include "runtime/base/units.h"

/* The user's function writes over its left operand, and the two are never the same memory. */
static bool combine_run(struct lane *lane, struct span out, struct span left, struct span right)
{
	const struct op *op = lane->op;
	const tutti_reduction *reduction = &op->user->reduction;
	struct span sum = out;

	if (out.data == right.data && !lane_scratch(lane, &sum, out.size))
		return false;
	span_copy(sum, left);

	uint64_t mode = float_mode_enter();
	reduction->combine(sum.data, right.data, out.size / op->element, op->type, reduction->arg);
	float_mode_leave(mode);
	span_copy(out, sum);
	return true;
}

NOINLINE bool lane_combine(struct lane *lane, struct span out, struct span left, struct span right)
{
	if (lane->op->kernel) {
		span_combine(lane->op->kernel, out, left, right);
		return true;
	}
	while (out.size) {
		struct span a = span_run(out), b = span_run(left), c = span_run(right);

		a.size = b.size = c.size = MIN(a.size, MIN(b.size, c.size));
		if (!combine_run(lane, a, b, c))
			return false;
		out = span_after(out, a.size);
		left = span_after(left, a.size);
		right = span_after(right, a.size);
	}
	return true;
}

NOINLINE void lane_average(struct lane *lane, struct span sum, uint32_t terms)
{
	tutti_type type = op_working_type(lane->op);

	if (lane->wide)
		return;
	for (struct span run; sum.size; sum = span_after(sum, run.size)) {
		run = span_run(sum);
		kernel_divide(type, run.data, run.size / tutti_type_size(type), terms);
	}
}

static tutti_status add(struct world *world, const tutti_reduction *reduction, tutti_op *op)
{
	size_t index = 0;

	for (; index < USER_OPS && world->user_ops[index]; index++)
		if (strcmp(world->user_ops[index]->name, reduction->name) == 0)
			return error_set(error_last(), TUTTI_INVALID,
					 "a reduction with the name '%s' is registered already",
					 reduction->name);
	if (index == USER_OPS)
		return error_set(error_last(), TUTTI_INVALID, "a world has at most %d reductions",
				 USER_OPS);

	struct user_op *user = memory_alloc(sizeof(*user));
	if (!user)
		return error_set(error_last(), TUTTI_NO_MEMORY,
				 "there is no memory for a reduction");
	user->reduction = *reduction;
	user->reduction.name = memcpy(user->name, reduction->name, strlen(reduction->name) + 1);
	world->user_ops[index] = user;
	*op = (tutti_op)(TUTTI_FIRST_USER_OP + index);
	return TUTTI_OK;
}

tutti_status tutti_op_register(tutti_group *group, const tutti_reduction *given, tutti_op *op)
{
	struct error *error = error_last();
	tutti_reduction reduction;

	if (!group || !given || !op)
		return error_set(error, TUTTI_INVALID, "tutti_op_register: %s is NULL",
				 !group ? "group"
				 : !op  ? "op"
					: "reduction");
	if (sized_read(&reduction, sizeof(reduction), given, "reduction", error) != TUTTI_OK)
		return error->status;
	if (!reduction.name || !reduction.name[0] ||
	    strnlen(reduction.name, TUTTI_NAME_MAX + 1) > TUTTI_NAME_MAX)
		return error_set(error, TUTTI_INVALID, "reduction->name must have 1 to %d bytes",
				 TUTTI_NAME_MAX);
	if (!reduction.combine)
		return error_set(error, TUTTI_INVALID, "reduction->combine is NULL");
	if (reduction.record_size > MIB)
		return error_set(error, TUTTI_INVALID,
				 "reduction->record_size is %u; the limit is 1 MiB",
				 reduction.record_size);

	runtime_lock(group->runtime);
	tutti_status status = add(group->world, &reduction, op);
	runtime_unlock(group->runtime);
	return status;
}
