/* Scripts such as the sparse allreduce compute on the host, and their results stay there. */
#ifndef GPU_STAGING_INPUTS_H
#define GPU_STAGING_INPUTS_H

#include "gpu/device_op.h"

/* Copies the script's inputs, if it has any, to ordinary memory, and points it at the copies. */
co_result fetch_inputs(struct device_op *work);

#endif
