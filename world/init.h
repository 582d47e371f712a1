/* Init for callers inside the library. */
#ifndef WORLD_INIT_H
#define WORLD_INIT_H

#include "runtime/config/settings.h"

#define CACHE_SHARE_MOST_BYTES (32 * MIB) /* a virtual machine reports a cache that it shares */

/* tutti_init, from settings that are complete. */
tutti_status init_with(const struct settings *settings, tutti_group **world);

#endif
