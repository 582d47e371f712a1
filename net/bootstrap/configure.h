/* Completes the user's settings with what the launcher says, and checks that they describe a world
 * whose ranks can find each other. */
#ifndef NET_BOOTSTRAP_CONFIGURE_H
#define NET_BOOTSTRAP_CONFIGURE_H

#include "runtime/config/settings.h"

/* Calls settings_read, and then fills in the rank, the size, the job's name and the way to rank 0.
 * `config` may be NULL. */
tutti_status bootstrap_configure(struct settings *settings, const tutti_config *config,
				 struct error *error);

#endif
