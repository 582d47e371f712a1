/* Starts and stops a world's diagnostics: the debug log, the trace and the status server. */
#ifndef DIAG_OBSERVE_H
#define DIAG_OBSERVE_H

#include "coll/run/run.h"

/* Call before the world joins its job, so that a bad trace directory is refused at once. */
tutti_status observe_check(const struct settings *settings, struct error *error);
/* Call once the world has joined. */
tutti_status observe_start(struct world *world, struct error *error);
/* Call after the world's groups are freed, whether or not observe_start has run. */
void observe_stop(struct world *world);

/* The caller holds the lock. */
tutti_counters world_counters(const struct world *world);

#endif
