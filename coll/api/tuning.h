/* Tuning constants that several files of coll/api/ use, or that tests read or override. */
#ifndef COLL_API_TUNING_H
#define COLL_API_TUNING_H

#include "runtime/base/units.h"

#define SLICE_BYTES (128 * KIB) /* how much local work, such as sorting, runs between yields */

#endif
