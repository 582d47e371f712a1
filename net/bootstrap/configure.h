/* Completes the user's settings with what the launcher says, and checks that they describe a world
 * whose ranks can find each other. */
#ifndef NET_BOOTSTRAP_CONFIGURE_H
#define NET_BOOTSTRAP_CONFIGURE_H

#include "runtime/config/settings.h"

/* Fills in the rank, the size, the job's name and the way to rank 0. */
tutti_status bootstrap_configure(struct settings *settings, struct error *error);

#endif
