/* Decides whether NCCL can run an operation, and prepares its translation into NCCL calls. */
#ifndef GPU_NCCL_TRANSLATE_H
#define GPU_NCCL_TRANSLATE_H

#include "gpu/nccl/calls.h"

/* Returns the reason why NCCL cannot run the operation, or NULL if it can. */
const char *translate_obstacle(const struct device_op *work);

/* Runs inside the user's call. Returns false on failure. */
bool translate(struct translation *translation, struct op *op, struct error *error);

#endif
