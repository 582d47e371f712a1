/* The NCCL backend. A launch is one operation's path through it: the negotiation in which the ranks
 * agree to use NCCL, the NCCL calls, and the wait for their kernel. */
#ifndef GPU_NCCL_LAUNCH_H
#define GPU_NCCL_LAUNCH_H

#include "gpu/device_op.h"

extern const struct device_backend nccl_backend;

#endif
