/* Registers the user's own reductions. */
#include "coll/group/world.h"
#include "runtime/base/sized.h"
#include "runtime/base/units.h"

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
