/* Tuning constants that several files of world/ use, or that tests read or override. */
#ifndef WORLD_TUNING_H
#define WORLD_TUNING_H

#include "runtime/base/units.h"

#define CACHE_SHARE_MOST_BYTES (32 * MIB) /* a virtual machine reports a cache that it shares */

#endif
