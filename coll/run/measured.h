/* From a fixed place in a group's call order on, its collectives are planned for the network that
 * its ranks have measured. Those that are called before the ranks have agreed wait for that. */
#ifndef COLL_RUN_MEASURED_H
#define COLL_RUN_MEASURED_H

#include "coll/op/op.h"
#include "coll/op/thresholds.h"

void measured_admit_slowly(struct op *op);

/* Call this for a collective that has taken its place in the group's list, and has not started. */
static inline void measured_admit(struct op *op)
{
	if (UNLIKELY(!op->group->one_host && op->call.sequence >= MEASURED_SEQUENCE))
		measured_admit_slowly(op);
}

/* Call this for a collective that has taken its place but was refused. The other ranks' calls still
 * wait for this rank's part in the measurement. */
void measured_skip(tutti_group *group);

#endif
