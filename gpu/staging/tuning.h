/* Tuning constants that several files of gpu/staging/ use, or that tests read or override. */
#ifndef GPU_STAGING_TUNING_H
#define GPU_STAGING_TUNING_H

#include "runtime/base/units.h"

/* Devices. These are reasoned, and not yet measured on a GPU. A call to the driver should take a
 * few microseconds, and a copy of 1 MiB about 40. */
#define PIPELINE_STAGES 4 /* one loading, two in the lanes, and one storing */

#endif
