/* Tuning constants that several files of runtime/base/ use, or that tests read or override. */
#ifndef RUNTIME_BASE_TUNING_H
#define RUNTIME_BASE_TUNING_H

#include "runtime/base/units.h"

/* Free memory that a pool keeps: enough for 10,000 operations in flight. */
#define POOL_KEEP_BYTES (32 * MIB)
#define BULK_COPY_BYTES (2 * KIB) /* from about here on, glibc's memcpy changes its method */
#define STREAM_PIECE_BYTES KIB    /* of a sum that goes past the cache: a tenth off 128 MiB */

#endif
