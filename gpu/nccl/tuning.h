/* Tuning constants that several files of gpu/nccl/ use, or that tests read or override. */
#ifndef GPU_NCCL_TUNING_H
#define GPU_NCCL_TUNING_H

#include "runtime/base/units.h"

#define NCCL_POLL_LONGEST MILLISECOND

#endif
