/* The NCCL backend. A launch is one operation's path through it: the negotiation in which the ranks
 * agree to use NCCL, the NCCL calls, and the wait for their kernel. */
#ifndef GPU_NCCL_LAUNCH_H
#define GPU_NCCL_LAUNCH_H

#include "gpu/device_op.h"

extern const struct device_backend nccl_backend;

/* Whether NCCL must take part in this collective although it has no device buffer here. */
bool nccl_is_demanded(const struct op *op, bool has_host_memory);

#endif
