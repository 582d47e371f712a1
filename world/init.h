/* Init for callers inside the library. */
#ifndef WORLD_INIT_H
#define WORLD_INIT_H

#include "runtime/config/settings.h"

/* tutti_init, from settings that are complete. */
tutti_status init_with(const struct settings *settings, tutti_group **world);

#endif
