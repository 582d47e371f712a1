/* The IPC backend, for ranks of one host that share a GPU or can read each other's. */
#ifndef GPU_IPC_IPC_H
#define GPU_IPC_IPC_H

#include "gpu/device_op.h"

extern const struct device_backend ipc_backend;

#endif
