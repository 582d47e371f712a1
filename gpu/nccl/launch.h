/* An operation's way through NCCL, from the negotiation that settles the back end to the kernel's
 * end.
 */
#ifndef GPU_NCCL_LAUNCH_H
#define GPU_NCCL_LAUNCH_H

#include "gpu/device_op.h"

/* Whether a collective without device memory has to be claimed, because its group is set to NCCL.
 */
bool launch_is_demanded(const struct op *op, bool has_host_memory);

/* During the claim of a collective: gives it a launch if NCCL may serve it. False on failure, and
 * if its group demands NCCL in vain. */
bool launch_consider(struct device_op *work, struct error *error);

/* A coroutine. Afterwards either the operation's back end is NCCL, or it is to be staged. */
co_result launch_run(struct launch *launch);

/* Of one that has failed, and whose kernel no fence follows: keeps its buffers until its
 * communicator has been aborted. */
void launch_lose_track(struct launch *launch);

/* These take NULL too. */

/* Whether the back end is still to be settled. */
bool launch_is_open(const struct launch *launch);
/* When the operation has ended, and when its kernel has too. */
void launch_stop(struct launch *launch);
void launch_free(struct launch *launch);

#endif
