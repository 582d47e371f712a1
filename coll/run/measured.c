/* Starts a group's measurement, holds collectives back for it, and puts its result into plans. */
#include "coll/run/measured.h"

#include "coll/group/measurement.h"
#include "coll/run/planner.h"
#include "coll/run/run.h"

#include <errno.h>

#define FIRST_WINDOW_BYTES (16 * KIB) /* about what TCP sends before its first acknowledgement */

static void apply(struct op *op)
{
	const tutti_group *group = op->group;
	const struct error_info *error_info = measurement_error(group->measurement);

	if (error_info) {
		call_fail(&op->call, error_info);
	} else if (op->plan.long_path_bits != group->long_path_bits) {
		op->plan.long_path_bits = group->long_path_bits;
		op->plan.chunks = 0;
	}
}

static void on_measured(void *arg)
{
	tutti_group *group = arg;
	struct link_path path = measurement_result(group->measurement);

	if (path.round_trip >= LONG_ROUND_TRIP) {
		group->long_path_bits =
			(uint8_t)(63 -
				  __builtin_clzll(MIN(MAX(path.bandwidth_delay, FIRST_WINDOW_BYTES),
						      LONG_PATH_MOST_BYTES)));
		plans_forget(group);
	}
	LIST_EACH(at, &group->collectives) {
		struct op *op = OWNER(at, struct op, in_group);

		if (op->call.sequence >= MEASURED_SEQUENCE) {
			apply(op);
			op_open_gate(op);
		}
	}
}

static void start_once(tutti_group *group)
{
	if (group->measurement || group->one_machine)
		return;
	group->one_machine = !measurement_applies(group->context);
	if (!group->one_machine)
		group->measurement = measurement_start(group->context, on_measured, group);
}

void measured_skip(tutti_group *group)
{
	if (!group->one_host && group->context->sequence >= MEASURED_SEQUENCE)
		start_once(group);
}

NOINLINE void measured_admit_slowly(struct op *op)
{
	tutti_group *group = op->group;

	start_once(group);
	if (group->one_machine)
		return;
	if (!group->measurement)
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	else if (measurement_is_pending(group->measurement))
		op->gates++;
	else
		apply(op);
}
